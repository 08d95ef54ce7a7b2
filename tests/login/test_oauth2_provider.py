"""A provider that changes its keys, is slow, is down or answers rubbish."""

import asyncio
import threading

import pytest

from conformance.logins.issuer import DISCOVERY, Issuer, new_key
from leveret.config.oauth2 import OAuth2Settings, ResourceServer
from leveret.core.base.clock import Clock
from leveret.login.backend import Credentials, Denied, Unanswered
from leveret.login.oauth2 import fetch, published
from leveret.login.oauth2.backend import OAuth2Backend


@pytest.fixture
def issuer():
    with Issuer(new_key("first")) as issuer:
        yield issuer


@pytest.fixture
def clock():
    return Clock(lambda: 0, 0)


@pytest.fixture
async def log_in(issuer, clock):
    settings = OAuth2Settings({"rabbitmq": ResourceServer("rabbitmq")})
    provider = settings.providers[""]
    provider.issuer, provider.tls.cacertfile = issuer.url, str(issuer.cacertfile)
    provider.discovery_params = {"key": "hidden"}
    backend = OAuth2Backend(settings, clock)
    yield lambda token: backend.authenticate(Credentials("", token))
    await backend.close()


@pytest.fixture
def hold(issuer):
    """The next answer with keys is made, and is then held back until the test releases it."""
    made, release = threading.Event(), threading.Event()

    def slow(request):
        issuer.routes["/keys"] = issuer.key_set
        answer = issuer.key_set(request)
        made.set()
        release.wait(60)
        return answer

    async def hold(login):
        issuer.routes["/keys"] = slow
        task = asyncio.ensure_future(login)
        await asyncio.to_thread(made.wait, 60)
        return task, release.set

    yield hold
    release.set()


def fetches(issuer):
    return sum(request.path == "/keys" for request in issuer.asked)


async def run_next_timer(clock):
    """Returns how far off it was, when the fetch that it began has set it again."""
    wait = clock.next_due() - clock.now()
    clock.jump_to(clock.next_due())
    clock.run_due()
    done = asyncio.Event()
    clock.on_earlier = done.set
    await done.wait()
    return wait


async def test_crowd_shares_one_fetch(issuer, log_in):
    token = issuer.mint()
    await asyncio.gather(*(log_in(token) for _ in range(1000)))
    assert [request.path for request in issuer.asked] == [DISCOVERY, "/keys"]


async def test_made_up_key_ids_cannot_flood_the_provider(issuer, log_in, monkeypatch):
    monkeypatch.setattr(published, "GAP_SECONDS", 3600)
    known, stranger = issuer.mint(), new_key("made up").mint()
    for _ in range(published.BURST):
        with pytest.raises(Denied, match="'made up' is not known"):
            await log_in(stranger)
    _, waiting = await asyncio.wait([asyncio.create_task(log_in(stranger))], timeout=0.2)
    assert (len(waiting), fetches(issuer)) == (1, published.BURST)
    await log_in(known)


async def test_new_key_works_although_strangers_have_used_up_the_burst(issuer, log_in, monkeypatch):
    monkeypatch.setattr(published, "BURST", 1)
    monkeypatch.setattr(published, "GAP_SECONDS", 0.2)
    with pytest.raises(Denied):
        await log_in(new_key("made up").mint())
    issuer.rotate()
    assert (await log_in(issuer.mint())).name == "ann"


async def test_key_that_is_newer_than_the_fetch_under_way_works(issuer, log_in, hold):
    first, release = await hold(log_in(issuer.mint()))
    issuer.rotate()
    second = asyncio.create_task(log_in(issuer.mint()))
    await asyncio.sleep(0)
    release()
    await asyncio.gather(first, second)
    assert fetches(issuer) == 2


async def test_slow_provider_delays_no_known_key_and_outlasts_who_gives_up(issuer, log_in, hold):
    await log_in(known := issuer.mint())
    issuer.rotate()
    impatient, release = await hold(log_in(issuer.mint()))
    patient = asyncio.create_task(log_in(issuer.mint()))
    await log_in(known)
    impatient.cancel()
    release()
    await patient
    assert fetches(issuer) == 2


async def test_provider_that_never_answers_is_given_up(issuer, log_in, monkeypatch):
    monkeypatch.setattr(fetch, "FETCH_SECONDS", 0.1)
    never = threading.Event()
    issuer.routes[DISCOVERY] = lambda request: never.wait(60)
    with pytest.raises(Unanswered, match=r"auth_oauth2\.issuer: no answer in 0\.1 s"):
        await log_in(issuer.mint())
    never.set()


async def test_withdrawn_key_stops_working_within_five_minutes(issuer, log_in, clock):
    await log_in(token := issuer.mint())
    issuer.keys.clear()
    assert await run_next_timer(clock) == 300_000
    with pytest.raises(Denied, match="'first' is not known"):
        await log_in(token)


async def test_known_key_outlasts_an_outage_which_is_logged_once(issuer, log_in, clock, caplog):
    await log_in(token := issuer.mint())
    issuer.stop()
    assert [await run_next_timer(clock) for _ in range(3)] == [300_000, 30_000, 30_000]
    await log_in(token)
    assert caplog.text.count("goes on with the keys that it has") == 1
    assert "hidden" not in caplog.text


async def test_keys_are_followed_to_a_new_address(issuer, log_in, clock):
    await log_in(issuer.mint())
    issuer.routes["/moved"] = issuer.routes.pop("/keys")
    issuer.routes[DISCOVERY] = lambda request: {"jwks_uri": f"{issuer.url}/moved"}
    await run_next_timer(clock)
    issuer.rotate()
    await log_in(issuer.mint())


RUBBISH = [
    ("/keys", (503, {}, {"keys": []}), "status 503"),
    ("/keys", "<html>", "not JSON with 'keys'"),
    ("/keys", "[" * 100_000, "not JSON with 'keys'"),
    ("/keys", {"keys": "none"}, "not JSON with 'keys'"),
    ("/keys", {"keys": [{}] * 1001}, "more than 1000 keys"),
    ("/keys", " " * 1_100_000, "more than 1048576 bytes"),
    (DISCOVERY, (302, {"Location": f"{DISCOVERY}?key=hidden"}, ""), "TooManyRedirects"),
    (DISCOVERY, [], "not JSON with 'jwks_uri'"),
    (DISCOVERY, {"jwks_uri": "nowhere"}, "InvalidUrl"),
]


async def test_rubbish_is_explained_and_costs_no_known_key(issuer, log_in, monkeypatch):
    monkeypatch.setattr(published, "GAP_SECONDS", 0)
    await log_in(known := issuer.mint())
    for path, answer, reason in RUBBISH:
        issuer.routes[path] = lambda request, answer=answer: answer
        with pytest.raises(Unanswered, match=reason) as failure:
            await log_in(new_key("new").mint())
        assert "hidden" not in str(failure.value)
        await log_in(known)


async def test_unusable_keys_do_not_spoil_the_set(issuer, log_in):
    good, other = issuer.keys[0].jwk(), new_key("first").jwk()
    odd = [7, None, {"kty": "new"}, {"kty": "RSA", "n": 7, "e": []}, other | {"kid": []}]
    issuer.routes["/keys"] = lambda request: {"keys": [good, *odd, other | {"use": "enc"}]}
    await log_in(issuer.mint())
