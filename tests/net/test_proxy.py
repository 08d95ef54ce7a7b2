"""Listeners behind a proxy."""

import asyncio
import contextlib
import socket
import ssl

import pytest

from conformance.logins import proxy
from conformance.logins.proxied import (
    ENDED_TLS,
    FAR,
    HAPROXY,
    LOCAL,
    Certificates,
    binary,
    line,
    visit,
)
from conformance.logins.recordings import differences_from_recording
from conformance.process import BrokerProcess, free_port
from leveret.config.load import load_config
from leveret.config.model import Endpoint
from leveret.server.loop import new_loop
from leveret.server.server import Server
from leveret.testing.thread import LoopThread
from tests.helpers import Api, eventually, need, posix_only, run_tool

LISTENERS = ("amqp", "resp", "resp/ssl", "http", "https", "http/prometheus")
KEYS = ("", "redis.", "management.", "prometheus.", "mqtt.")
ALL_ON = "".join(f"{each}proxy_protocol = true\n" for each in KEYS)
NEAR = line("127.0.0.1")
INFO = b"AUTH guest guest\r\nCLIENT INFO\r\nQUIT\r\n"


@pytest.mark.parametrize("scenario", proxy.SCENARIOS)
def test_outcomes_are_rabbitmq_s(scenario):
    need(HAPROXY or scenario is not proxy.behind_haproxy, "haproxy")
    assert differences_from_recording(scenario) == {}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


class Running:
    def __init__(self, config, thread):
        self._thread = thread
        self.server = self.run(self._start(config))

    async def _start(self, config):
        server = Server(config)
        await server.start()
        return server

    def run(self, coroutine):
        return self._thread.submit(coroutine).result(60)

    def dial(self, listener, *pieces):
        own = socket.create_connection(("127.0.0.1", self.server.port(listener)), 30)
        own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            own.sendall(piece)
            self.run(self.server.catch_up())
        return own

    def ask(self, listener, *pieces):
        return all_from(self.dial(listener, *pieces))


def all_from(own):
    heard = b""
    with own, contextlib.suppress(ConnectionError):
        while more := own.recv(65536):
            heard += more
    return heard


@pytest.fixture(params=[new_loop, asyncio.new_event_loop], ids=["usual loop", "asyncio"])
def start(request, tmp_path, monkeypatch, certificates, caplog):
    monkeypatch.setattr("leveret.testing.thread.new_loop", request.param)
    with contextlib.ExitStack() as ending:
        thread = LoopThread()
        ending.callback(thread.stop)

        def start_server(settings="loopback_users = none"):
            files = certificates.settings("ssl_options", "management.ssl")
            (tmp_path / "rabbitmq.conf").write_text(ALL_ON + files + settings)
            config = load_config(tmp_path / "rabbitmq.conf", {})
            config.listeners = {name: [Endpoint(0, "127.0.0.1")] for name in LISTENERS}
            config.data_dir, config.control_dirs, config.farewell_seconds = None, [], 0
            running = Running(config, thread)
            ending.callback(lambda: running.run(running.server.stop()))
            return running

        yield start_server
    assert [each.message for each in caplog.get_records("call") if each.name == "asyncio"] == []


def over_tls(running, listener, context, request, cut=None):
    """The header comes in one segment with the ClientHello, or with so many bytes of it."""
    incoming, outgoing, heard = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
    tls = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
    with pytest.raises(ssl.SSLWantReadError):
        tls.do_handshake()
    hello = outgoing.read()
    own = running.dial(listener, binary() + hello[:cut], b"" if cut is None else hello[cut:])
    with own, contextlib.suppress(ConnectionError, ssl.SSLZeroReturnError):
        while received := own.recv(65536):
            incoming.write(received)
            with contextlib.suppress(ssl.SSLWantReadError):
                if request:  # It leaves together with the end of the handshake.
                    tls.write(request)
                    request = b""
                while more := tls.read(65536):
                    heard += more
                break
            own.sendall(outgoing.read())
    return heard


def get(path):
    return b"GET %s HTTP/1.0\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n" % path


def test_header_may_come_in_pieces_or_with_what_follows(start, certificates):
    running, seen = start(), b"addr=192.0.2.7:4000 laddr=198.51.100.1:443 "
    for header in (line(), binary(extras=ENDED_TLS)):
        assert seen in running.ask("resp", header + INFO)
        assert seen in running.ask("resp", *(bytes([each]) for each in header), INFO)
    for cut in (None, 0, 1, 50):
        assert seen in over_tls(running, "resp/ssl", certificates.client, INFO, cut)


def test_depth_of_a_client_s_chain_is_still_checked(start, certificates):
    running = start(
        "loopback_users = none\nssl_options.verify = verify_peer\nssl_options.depth = 0"
    )
    authority = certificates.authority
    for issuer, is_served in ((authority, True), (authority.create_child_ca(), False)):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(context)
        issuer.issue_cert("ann").configure_cert(context)
        assert (b"addr=192.0.2.7" in over_tls(running, "resp/ssl", context, INFO)) == is_served


def test_api_page_and_redis_judge_the_real_address(start, certificates, caplog):
    running = start("")
    assert b"only log in via localhost" in running.ask("http", line() + get(b"/api/whoami"))
    assert b"administrator" in running.ask("http", NEAR + get(b"/api/whoami"))
    assert b"rabbitmq_queues" in running.ask("http/prometheus", line() + get(b"/metrics"))
    script = get(b"/page/base/api.js")
    assert b"Outage" in running.ask("http", line() + script)
    assert b"Outage" in over_tls(running, "https", certificates.client, script)
    assert b"addr=127.0.0.1:4000" in running.ask("resp", NEAR + INFO)
    assert b"addr=" not in running.ask("resp", line() + INFO)
    assert "192.0.2.7:4000 -> 198.51.100.1:443" in caplog.text


def test_client_without_a_header_is_logged_once_and_a_health_check_never(start, caplog):
    running = start()
    for listener in LISTENERS:
        running.dial(listener).close()
        running.dial(listener, LOCAL).close()
        assert running.ask(listener, b"AUTH ann sesame\r\n") == b""
    with running.dial("amqp", line()[:-1]) as cut_short:
        cut_short.shutdown(socket.SHUT_WR)
        assert cut_short.recv(1) == b""
    assert [each.partition("refused, since ")[2] for each in caplog.messages] == [
        "it did not begin with a PROXY header",
        "it ended in the middle of its PROXY header",
    ]


def test_header_and_handshake_have_deadlines(start, caplog):
    running = start("handshake_timeout = 100\nssl_handshake_timeout = 100")
    for own in [running.dial("amqp", b"PROXY"), running.dial("resp/ssl", line())]:
        assert all_from(own) == b""
    assert "no whole PROXY header came within handshake_timeout" in caplog.text


def test_those_that_wait_are_limited_and_leave_the_api_free(start, caplog):
    running = start("connection_max = 2")
    with visit(running.server.port("amqp"), "amqp", NEAR, "guest") as own_port:
        waiting = [running.dial("resp", b"P"), running.dial("resp/ssl", line())]
        assert own_port
        assert running.ask("amqp") == b""
        assert "the limit of connections is reached" in caplog.text
        assert b"administrator" in running.ask("http", NEAR + get(b"/api/whoami"))
        for each in waiting:
            each.shutdown(socket.SHUT_WR)
            all_from(each)
        running.run(running.server.catch_up())
        assert b"addr=" in running.ask("resp", NEAR + INFO)


@pytest.mark.parametrize("ending", ["restart", "go_away", "stop"])
def test_those_that_wait_end_with_the_node(start, ending):
    running = start("handshake_timeout = 100000\nssl_handshake_timeout = 100000")
    waiting = [running.dial("amqp", b"P"), running.dial("resp/ssl", line() + b"\x16")]
    running.run(getattr(running.server, ending)())
    assert [all_from(each) for each in waiting] == [b"", b""]
    if ending == "go_away":
        running.run(running.server.come_back())
    if ending != "stop":
        assert b"addr=127.0.0.1:4000" in running.ask("resp", NEAR + INFO)


@posix_only
def test_commands_need_no_header_and_can_enable_a_plugin_that_does(configured, tmp_path):
    port = free_port()
    env = {"RABBITMQ_MNESIA_BASE": str(tmp_path)}
    settings = f"{ALL_ON}mqtt.listeners.tcp.1 = 127.0.0.1:{port}"
    broker = configured(
        settings, "--redis-port=0", RABBITMQ_ENABLED_PLUGINS="rabbitmq_management", **env
    )
    for words in (
        "rabbitmq-plugins enable rabbitmq_mqtt",
        "rabbitmq-diagnostics check_port_connectivity",
    ):
        done = run_tool(env, *words.split())
        assert done.returncode == 0, done.stderr
    with visit(port, "mqtt", NEAR, "guest") as own_port:
        assert own_port
    assert "refused" not in broker.log
    assert "listening for mqtt" not in broker.log.partition("Server startup complete")[0]
    with visit(port, "mqtt", b"", "guest") as own_port:
        assert own_port is None
    eventually(lambda: "did not begin with a PROXY header" in broker.log)


def test_owner_of_a_vhost_sees_the_client_behind_a_proxy_and_a_relay(store_url, tmp_path):
    (tmp_path / "rabbitmq.conf").write_text("proxy_protocol = true\nredis.proxy_protocol = true")

    def node(name):
        env = {"RABBITMQ_NODENAME": f"n@{name}", "LEVERET_STORE": store_url}
        started = BrokerProcess("--config", tmp_path / "rabbitmq.conf", "--redis-port=0", env=env)
        ending.callback(started.kill)
        return started

    with contextlib.ExitStack() as ending:
        owner, relay = node("owner"), node("relay")
        Api(owner).add_user("ann")
        with visit(relay.port, "amqp1", binary(extras=ENDED_TLS)):
            [row] = Api(owner).get("connections")
        shown = [row[key] for key in ("node", "peer_host", "port", "ssl", "ssl_protocol")]
        assert shown == ["n@owner", FAR, 443, True, "tlsv1.2"]
        for header, is_local in ((line(), False), (NEAR, True)):
            own = socket.create_connection(("127.0.0.1", relay.ports["resp"]), 30)
            own.sendall(header + INFO)
            assert (b"addr=" in all_from(own)) == is_local
