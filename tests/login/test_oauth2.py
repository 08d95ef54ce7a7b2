"""Tokens and scopes: what RabbitMQ was seen to do, and what cannot be compared."""

import json
import subprocess
import sys

import pytest
from jwt.utils import base64url_encode

from conformance.logins.issuer import Key, scopes
from conformance.logins.oauth2 import SCENARIOS
from conformance.logins.recordings import differences_from_recording
from leveret.config.oauth2 import GivenKey, OAuth2Settings, ResourceServer
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question
from leveret.core.base.clock import Clock
from leveret.login.backend import Credentials, Denied
from leveret.login.oauth2.backend import OAuth2Backend

KEY = Key("k", "HS256", b"shared")
NOW = 1_000_000  # Seconds. The time of day must play no part.


@pytest.fixture
def backend():
    settings = OAuth2Settings({"rabbitmq": ResourceServer("rabbitmq", type="broker")})
    settings.providers[""].signing_keys["k"] = GivenKey("json", json.dumps(KEY.jwk()))
    return OAuth2Backend(settings, Clock(lambda: 0, NOW * 1000))


def log_in(backend, token):
    return backend.authenticate(Credentials("", token))


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_outcomes_are_as_on_rabbitmq(scenario):
    assert differences_from_recording(scenario) == {}


async def test_times_are_judged_by_the_brokers_clock(backend):
    identity = await log_in(backend, KEY.mint(exp=NOW + 1, nbf=NOW + 60))
    assert identity.expires == (NOW + 1) * 1000
    with pytest.raises(Denied, match="expired 0 s ago"):
        await log_in(backend, KEY.mint(exp=NOW))
    with pytest.raises(Denied, match="not valid for another 61 s"):
        await log_in(backend, KEY.mint(nbf=NOW + 61))


async def test_relayed_identity_has_its_rights_and_nothing_of_the_token(backend):
    token = KEY.mint(scope=scopes("read:{vhost}/{team}-*"), team="blue", private="hidden")
    note = json.dumps((await log_in(backend, token)).to_note())
    assert not any(part in note for part in [*token.split("."), "hidden"])
    relayed = Identity.from_note(json.loads(note))
    assert backend.decide(relayed, Question("v", "queue", "blue-1", "read")) is True
    assert backend.decide(relayed, Question("v", "queue", "red-1", "read")) is False


async def test_many_stars_cost_little(backend):
    """If a star were ever tried again, this would not end."""
    identity = await log_in(backend, KEY.mint(scope=scopes(f"read:*/{'*a' * 100}b")))
    assert not backend.decide(identity, Question("/", "queue", "a" * 255, "read"))


async def test_claim_too_long_for_a_name_matches_nothing(backend):
    identity = await log_in(backend, KEY.mint(scope=scopes("read:*/{long}*"), long="a" * 256))
    assert not backend.decide(identity, Question("/", "queue", "a" * 256, "read"))


async def test_tags_are_left_to_the_back_end_that_authenticates(backend):
    credentials = Credentials("ann", KEY.mint(scope=scopes("tag:administrator", "read:*/*")))
    identity = await backend.authorize(credentials)
    assert (identity.tags, identity.grants) == ((), ("read:*/*",))


def spelled(header, claims):
    return ".".join(base64url_encode(part.encode()).decode() for part in (header, claims, "x"))


RUBBISH = {
    "a certificate's login": None,
    "bytes": "\udcff.\udcff.\udcff",
    "deep claims": spelled('{"alg":"HS256"}', "[" * 50_000),
    "deep header": spelled("[" * 50_000, "{}"),
    "claims in a list": spelled('{"alg":"HS256"}', "[]"),
    "algorithm in a list": spelled('{"alg":["HS256"]}', "{}"),
    "too long": KEY.mint(padding="x" * 100_000),
    "half a character": KEY.mint(sub="\ud800"),
    "expiry that is no number": KEY.mint(exp=float("nan")),
    "expiry that is true": KEY.mint(exp=True),
    "an extension that must be understood": KEY.mint(header={"crit": ["x"], "x": 1}),
}


@pytest.mark.parametrize("case", RUBBISH)
async def test_rubbish_is_a_plain_no(backend, case):
    with pytest.raises(Denied):
        await log_in(backend, RUBBISH[case])


@pytest.mark.parametrize("odd", [7, True, "", [None, [], {}], {"permissions": [7, {"scopes": 7}]}])
async def test_claims_of_an_odd_shape_grant_nothing(backend, odd):
    details = [odd, {"type": "broker", "actions": odd, "locations": [odd, "cluster:*", ":/:"]}]
    token = KEY.mint(scope=odd, authorization=odd, authorization_details=details)
    assert (await log_in(backend, token)).grants == ()


def test_missing_cryptography_is_named_at_the_start(tmp_path):
    """PyJWT itself would do without it, and then know no RSA."""
    (tmp_path / "rabbitmq.conf").write_text("auth_backends.1 = oauth2")
    code = "import runpy, sys; sys.modules['cryptography'] = None; runpy.run_module('leveret')"
    flags = ["--in-memory", "--port=0", "--http-port=0", f"--config={tmp_path / 'rabbitmq.conf'}"]
    command = [sys.executable, "-c", code, "serve", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert "needs the package cryptography: install" in ended.stdout + ended.stderr
