"""The LDAP back end with servers that hang, hang up, talk nonsense or are impostors."""

import asyncio
import contextlib
import logging
import ssl
import sys

import pytest
import sansldap
import trustme
from sansldap import LDAPResultCode

from conformance.process import free_port
from leveret.config.ldap import LdapSettings
from leveret.config.tls import Tls
from leveret.core.auth.verdicts import Question
from leveret.core.base.clock import Clock
from leveret.login.backend import Credentials, Denied, Unanswered
from leveret.login.ldap.backend import LdapBackend
from leveret.login.ldap.connection import MAX_ANSWER_BYTES
from leveret.login.ldap.pool import SHUNNED_MS

ANN = Credentials("ann", "hush")
SHOP = Question("shop", "vhost")
SEARCHING = {"vhost": ("not", ("equals", ("attribute", "o=x", "l"), "banned"))}


class Server:
    """It accepts every bind and finds nothing, unless it has a `fault` to send in their place."""

    def __init__(self, host, port, tls):
        self.host, self.port, self.tls = host, port, tls
        self.fault = None
        self.search_result = LDAPResultCode.SUCCESS
        self.requests = []
        self.writers = []
        self.asked, self.left = asyncio.Event(), asyncio.Event()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        session = sansldap.LDAPServer()
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                [request] = session.receive(data)
                self.requests.append(request)
                self.asked.set()
                if self.fault is not None:
                    writer.write(self.fault)
                    continue
                if isinstance(request, sansldap.BindRequest):
                    session.bind_response(request.message_id)
                elif isinstance(request, sansldap.SearchRequest):
                    session.search_result_done(request.message_id, self.search_result)
                else:
                    session.extended_response(request.message_id)
                writer.write(session.data_to_send())
                if isinstance(request, sansldap.ExtendedRequest):
                    await writer.start_tls(self.tls)
                    session = sansldap.LDAPServer()
        self.left.set()


@pytest.fixture
def clock():
    return Clock(lambda: 0, 1)


@pytest.fixture
async def start(clock):
    async with contextlib.AsyncExitStack() as stack:

        async def begin(hosts=("127.0.0.1",), server_tls=None, **options):
            port = free_port()
            servers = [Server(host, port, server_tls) for host in hosts]
            for server in servers:
                stack.callback((await asyncio.start_server(server.serve, server.host, port)).close)
            settings = LdapSettings(list(hosts), port, access_queries=SEARCHING, **options)
            backend = LdapBackend(settings, clock)
            stack.push_async_callback(backend.close)
            return backend, *servers

        yield begin


def answer(operation, code):
    """To the first request."""
    return bytes([0x30, 12, 2, 1, 1, operation, 7, 0x0A, 1, code, 4, 0, 4, 0])


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (b"HTTP/1.1 400 hush\r\n\r\n", "does not speak LDAP"),
        (b"\x30\x02\x02\x00", "does not speak LDAP"),
        (b"\x30\x84\x7f\0\0\0" + bytes(MAX_ANSWER_BYTES), "more than"),
        (answer(0x65, 0), "answered another request"),
        (answer(0x61, 51), "it is busy"),
        (answer(0x61, 99), "declined a bind: unknown"),
        (answer(0x61, 14), "declined a bind: sasl"),
    ],
    ids=range(7),
)
async def test_nonsense_admits_nobody_and_is_soon_over(start, fault, reason):
    backend, server = await start()
    server.fault = fault
    with pytest.raises(Unanswered, match=reason) as caught:
        await backend.authenticate(ANN)
    assert "hush" not in str(caught.value)
    server.fault = None
    assert (await backend.authenticate(ANN)).grants == ("ann",)


async def test_empty_or_endless_credentials_are_never_sent(start):
    backend, server = await start()
    long = "x" * 5000
    for name, password in [("ann", ""), ("", "x"), ("ann", long), (long, "x"), ("\udcff", "x")]:
        with pytest.raises(Denied):
            await backend.authenticate(Credentials(name, password))
    assert server.requests == []


async def test_trouble_in_a_search_is_not_taken_for_a_missing_entry(start):
    backend, server = await start()
    identity = await backend.authenticate(ANN)
    server.search_result = LDAPResultCode.NO_SUCH_OBJECT
    assert await backend.decide(identity, SHOP) is True
    server.search_result = LDAPResultCode.ADMIN_LIMIT_EXCEEDED
    with pytest.raises(Unanswered, match="admin limit exceeded"):
        await backend.decide(identity, SHOP)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a second loopback address")
async def test_hung_server_is_passed_over_and_later_tried_again(start, clock):
    backend, first, second = await start(["127.0.0.1", "127.0.0.2"], timeout=500, idle_timeout=0)
    first.fault = b""
    for _ in range(3):
        await backend.authenticate(ANN)
    assert (len(first.requests), len(second.requests)) == (1, 3)
    first.fault = None
    clock.jump_to(clock.now() + SHUNNED_MS)
    await backend.authenticate(ANN)
    assert (len(first.requests), len(second.requests)) == (2, 3)


async def test_hung_server_does_not_hold_up_the_stop(start):
    backend, server = await start(timeout=3_600_000, pool_size=1)
    server.fault = b""
    logins = [asyncio.create_task(backend.authenticate(ANN)) for _ in range(2)]
    await server.asked.wait()
    await backend.close()
    outcomes = await asyncio.gather(*logins, return_exceptions=True)
    assert ([type(each) for each in outcomes], len(server.writers)) == ([Unanswered] * 2, 1)


async def test_abandoned_login_leaves_no_answer_for_the_next(start):
    backend, server = await start()
    server.fault = b""
    login = asyncio.create_task(backend.authenticate(ANN))
    await server.asked.wait()
    login.cancel()
    await server.left.wait()
    server.fault = answer(0x61, 49)
    with pytest.raises(Denied, match="invalid credentials"):
        await backend.authenticate(ANN)


async def test_crowd_shares_the_pool_until_it_is_idle(start, clock):
    backend, server = await start(pool_size=3, idle_timeout=1000)
    await asyncio.gather(*(backend.authenticate(ANN) for _ in range(100)))
    assert (len(server.requests), len(server.writers)) == (100, 3)
    for writer in server.writers[1:]:
        writer.close()
    await backend.authenticate(ANN)
    await server.left.wait()
    before = len(server.writers)
    clock.jump_to(clock.now() + 1000)
    clock.run_due()
    await backend.authenticate(ANN)
    assert len(server.writers) == before + 1


@pytest.mark.parametrize(
    ("is_trusted", "name", "complaint"),
    [
        (True, "ldap.example.com", None),
        (True, "disable", None),
        (True, "", "IP address mismatch"),
        (False, "disable", "certificate verify failed"),
    ],
)
async def test_password_goes_only_to_a_verified_server(
    start, tmp_path, is_trusted, name, complaint
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("*.example.com").configure_cert(context)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = Tls(verify=True, cacertfile=str(tmp_path / "ca.pem"))
    backend, server = await start(server_tls=context, use_starttls=True, tls=tls, server_name=name)
    with pytest.raises(Unanswered, match=complaint) if complaint else contextlib.nullcontext():
        await backend.authenticate(ANN)
    assert len(server.requests) == (1 if complaint else 2)


async def test_refused_starttls_is_not_followed_by_a_plain_bind(start):
    backend, server = await start(use_starttls=True, tls=Tls())
    server.fault = answer(0x78, 2)
    with pytest.raises(Unanswered, match="StartTLS was refused"):
        await backend.authenticate(ANN)
    assert len(server.requests) == 1


async def test_log_tells_each_step_and_no_password(start, caplog):
    caplog.set_level(logging.INFO, "leveret.connection")
    backend, _ = await start(log="network_unsafe")
    await backend.decide(await backend.authenticate(ANN), SHOP)
    for part in ("accepts a bind as 'ann'", "finds 0 in a search of 'o=x'", "'ann' is granted"):
        assert part in caplog.text
    assert "hush" not in caplog.text
