"""The broker's half of the page's login through a provider."""

import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests

from conformance.logins import sign_in
from conformance.logins.brokers import on_leveret
from conformance.logins.issuer import DISCOVERY, new_key
from conformance.logins.probes import api
from conformance.logins.provider import Provider
from conformance.logins.recordings import differences_from_recording
from leveret.config.load import load_config
from leveret.core.base.errors import StartupError
from leveret.management.sign_in.steps import MAX_UNDERWAY
from tests.helpers import eventually

HOME = "http://broker.test/mq/"
SECRET = "the-client-secret"


@pytest.mark.parametrize("scenario", sign_in.SCENARIOS)
def test_the_ways_to_log_in_are_as_on_rabbitmq(scenario):
    assert differences_from_recording(scenario) == {}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    logs = tmp_path_factory.mktemp("access")
    settings = f"""
auth_backends.1 = oauth2
management.http_log_dir = {logs}
management.oauth_scopes = openid rabbitmq.*
management.oauth_authorization_endpoint_params.audience = mq
management.oauth_token_endpoint_params.resource = urn:mq
"""
    with Provider(new_key("page"), SECRET) as provider:
        provider.homes.append(HOME)
        with on_leveret(provider.settings + provider.page_settings + settings) as broker:
            yield provider, broker, logs


@pytest.fixture
def flow(running):
    running[0].reset()
    return Flow(*running[:2])


class Flow:
    def __init__(self, provider, broker):
        self.provider, self.broker = provider, broker

    def step(self, name, headers=None, **body):
        url = f"{self.broker.http_url}/api/page/sign-in/{name}"
        return requests.post(url, json={"id": "rabbitmq", "home": HOME} | body, headers=headers)

    def authorized(self):
        """What it takes to finish."""
        begun, authority = self.step("begin").json(), str(self.provider.cacertfile)
        sent = requests.get(begun["url"], verify=authority, allow_redirects=False)
        answer = dict(parse_qsl(urlsplit(sent.headers["Location"]).query))
        assert answer.pop("state") == begun["state"]
        return answer | {"verifier": begun["verifier"]}

    def is_logged(self, text):
        eventually(lambda: text in self.broker.leveret.log, 10)


def test_a_code_and_a_refresh_token_each_give_a_token_once(flow):
    answer = flow.authorized()
    finished = flow.step("finish", **answer)
    assert finished.headers["Cache-Control"] == "no-store"
    assert flow.step("finish", **answer).json()["reason"] == "the provider refused: invalid_grant"
    spent = finished.json()["refresh_token"]
    renewed = flow.step("renew", refresh_token=spent)
    assert flow.step("renew", refresh_token=spent).status_code == 400
    for grant in (finished, renewed):
        assert api(flow.broker, "whoami", grant.json()["token"])[1]["name"] == "ann"

    [asked] = flow.provider.asked_at("/authorize")
    assert (asked["scope"], asked["audience"]) == ("openid rabbitmq.*", "mq")
    assert {each["resource"] for each in flow.provider.asked_at("/token")} == {"urn:mq"}
    flow.is_logged("refused: invalid_grant 'not ...'")
    assert not any(each in flow.broker.leveret.log for each in (spent, SECRET, answer["code"]))
    assert SECRET not in finished.text + str(asked) + requests.get(flow.broker.http_url).text


@pytest.mark.parametrize("wrong", [{"verifier": "x"}, {"home": "http://other.test/"}])
def test_a_code_is_of_no_use_to_another_browser(flow, wrong):
    assert flow.step("finish", **flow.authorized() | wrong).status_code == 400


@pytest.mark.parametrize("issuer", ["https://other.test", None])
def test_a_code_from_another_provider_is_not_passed_on(flow, issuer):
    refusal = flow.step("finish", **flow.authorized() | {"iss": issuer})
    assert "another provider" in refusal.json()["reason"]
    assert flow.provider.asked_at("/token") == []


def test_a_malformed_step_troubles_no_provider(flow):
    homes = ["javascript:x", "http://a:b/", "http://a\\b/", "http://a/\n"]
    bodies = [{"id": "other"}, {"id": []}, {"refresh_token": None}, *({"home": h} for h in homes)]
    for body in bodies:
        assert flow.step("renew", **{"refresh_token": "x"} | body).status_code == 400, body
    assert flow.step("renew", refresh_token="x" * 70_000).status_code == 413
    assert flow.step("renew", refresh_token="\udc80").status_code == 400
    assert flow.step("begin", {"Origin": "http://other.test"}).status_code == 403
    assert flow.step("other").status_code == 404
    assert flow.provider.asked == []


def test_a_provider_that_answers_nonsense_counts_as_down(flow):
    odd_tokens = [{"access_token": "a\nb"}, {"access_token": 1}, (503, {}, {"error": "busy"})]
    moved = 307, {"Location": f"{flow.provider.url}/elsewhere"}, ""
    for answer in ["<html>", [], moved, *odd_tokens]:
        flow.provider.routes["/token"] = lambda request, answer=answer: answer
        assert flow.step("renew", refresh_token="x").status_code == 424, answer
    assert flow.provider.asked_at("/elsewhere") == []
    script = flow.provider.discovery(None) | {"authorization_endpoint": "javascript:x"}
    for answer in [script, "<html>", (500, {}, "")]:
        flow.provider.routes[DISCOVERY] = lambda request, answer=answer: answer
        assert flow.step("begin").status_code == 424, answer
    flow.is_logged("provider for 'rabbitmq' gave no answer: discovery: status 500")
    flow.provider.reset()
    assert flow.step("renew", refresh_token="x").status_code == 400


def test_a_crowd_shares_one_discovery_and_is_bounded(flow):
    released = threading.Event()
    flow.provider.routes[DISCOVERY] = lambda r: released.wait(30) and flow.provider.discovery(r)
    with ThreadPoolExecutor(MAX_UNDERWAY + 1) as pool:
        crowd = [pool.submit(flow.step, "begin") for _ in range(MAX_UNDERWAY + 1)]
        eventually(lambda: any(each.done() for each in crowd))
        released.set()
    assert sorted(each.result().status_code for each in crowd) == [200] * MAX_UNDERWAY + [429]
    assert len(flow.provider.asked) == 1


def test_a_posted_token_stays_out_of_addresses_cookies_and_logs(flow, running):
    url, token = f"{flow.broker.http_url}/login", flow.provider.mint()
    posted = requests.post(url, {"access_token": token}, allow_redirects=False)
    assert token in posted.text
    assert token not in str(posted.headers)
    assert posted.headers["Cache-Control"] == "no-store"
    assert "<b>" not in requests.post(url, {"access_token": '"><b>'}).text
    assert requests.post(url, {"access_token": "a\nb"}).status_code == 400
    assert requests.post(url, {"access_token": "a" * 70_000}).status_code == 413
    assert requests.get(url, {"access_token": token}).status_code == 405
    [log] = running[2].iterdir()
    eventually(lambda: '/login HTTP/1.1" 405' in log.read_text())
    assert token not in log.read_text() + flow.broker.leveret.log


def test_a_token_with_many_groups_fits_a_request(flow):
    token = flow.provider.mint(groups=["g" * 36] * 300, **flow.provider.claims)
    assert api(flow.broker, "whoami", token)[0] == 200


@pytest.fixture
def load(tmp_path):
    def from_lines(*lines):
        usual = ["auth_backends.1 = oauth2", "auth_oauth2.resource_server_id = mq"]
        (tmp_path / "rabbitmq.conf").write_text("\n".join([*usual, *lines]))
        return load_config(tmp_path / "rabbitmq.conf", {})

    return from_lines


ON = "management.oauth_enabled = true"
CLIENT = "management.oauth_client_id = page"
URL = "management.oauth_provider_url = https://id.test/"


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ([CLIENT, URL], "oauth_enabled is not on"),
        ([ON, URL], "'mq', since it has no oauth_client_id"),
        ([ON, CLIENT], "neither an issuer nor"),
        ([ON, CLIENT, URL, "management.oauth_response_type = token"], "always asks for a code"),
        ([ON, CLIENT, URL, "management.oauth_resource_servers.x.label = X"], "does not have it"),
        ([ON, CLIENT, URL, "auth_backends.1 = internal"], "is on, but auth_backends does not"),
    ],
)
def test_a_key_without_effect_gets_a_warning(load, lines, warning):
    assert warning in "\n".join(load(*lines).warnings)


def test_a_provider_needs_a_web_address(load):
    with pytest.raises(StartupError, match="oauth_provider_url for 'mq' must begin with"):
        load(ON, CLIENT, "management.oauth_provider_url = javascript:x")


def test_a_server_with_its_own_provider_uses_no_other_endpoints(load):
    config = load(
        *(ON, CLIENT, URL, "auth_oauth2.token_endpoint = https://inside.test/token"),
        "auth_oauth2.resource_servers.1.id = own",
        "management.oauth_resource_servers.own.oauth_provider_url = https://own.test",
    )
    offered = config.logins.sign_in.registrations
    assert [(each.metadata_url, each.provider.token_endpoint) for each in offered] == [
        (f"https://own.test{DISCOVERY}", ""),
        (f"https://id.test{DISCOVERY}", "https://inside.test/token"),
    ]
