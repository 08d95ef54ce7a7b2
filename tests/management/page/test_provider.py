"""Logging in through an OAuth 2 provider, on plain HTTP and under a path."""

import time

import pytest
from playwright.sync_api import expect

from conformance.logins.brokers import on_leveret
from conformance.logins.issuer import DISCOVERY, new_key, scopes
from conformance.logins.provider import Provider
from tests.helpers import eventually
from tests.management.page.browsing import INSECURE_HOST


@pytest.fixture(scope="module")
def running():
    with Provider(new_key("page")) as provider:
        settings = f"""
auth_backends.1 = oauth2
auth_oauth2.resource_servers.1.id = portal
management.path_prefix = /mq
management.oauth_resource_servers.rabbitmq.label = Staff
management.oauth_resource_servers.portal.oauth_initiated_logon_type = idp_initiated
management.oauth_resource_servers.portal.oauth_provider_url = {provider.url}/portal
"""
        with on_leveret(provider.settings + provider.page_settings + settings) as broker:
            home = f"{broker.http_url}/mq/"
            provider.homes += [home.replace("127.0.0.1", INSECURE_HOST), home]
            yield provider


@pytest.fixture
def provider(running):
    running.reset()
    return running


@pytest.fixture
def ui(visit, provider):
    return visit(provider.homes[0].rstrip("/"), also=provider.url)


def click(ui, name):
    ui.page.get_by_role("button", name=name, exact=True).click()


def log_in(ui, address="queues"):
    ui.open(address)
    click(ui, "Log in with Staff")


def is_shown(ui, text):
    expect(ui.page.locator(".login")).to_contain_text(text)


def header(ui):
    return ui.page.evaluate("() => sessionStorage.getItem('leveret-login')")


def test_a_login_returns_to_its_screen_is_renewed_and_ends_at_the_provider(ui, provider):
    log_in(ui, "exchanges/%2F?name=topic")
    expect(ui.main).to_contain_text("amq.topic")
    assert ui.page.url == f"{ui.url}/#/exchanges/%2F?name=topic"
    assert ui.page.evaluate("() => crypto.subtle") is None
    [redeeming] = [each for each in provider.asked if each.path == "/token"]
    assert redeeming.headers["Origin"] == ui.url.removesuffix("/mq")

    first = header(ui)
    provider.routes["/token"] = lambda request: (503, {}, "")
    ui.wait(3541)
    eventually(lambda: ui.wait(1) or len(provider.asked_at("/token")) > 1)
    provider.routes["/token"] = provider.token
    eventually(lambda: ui.wait(2) or header(ui) != first)
    ui.follow("Users")
    ui.sees("Your login and your rights come from elsewhere")

    click(ui, "Log out")
    eventually(lambda: ui.page.wait_for_timeout(1) or provider.logouts == 1)
    is_shown(ui, "Log in with Staff")
    expect(ui.page.get_by_label("Password")).to_have_count(0)


def run_out(ui, provider):
    """The broker's clock is not the browser's, so the token is swapped for one that is over."""
    expired = provider.mint(exp=int(time.time()) - 1, **provider.claims)
    ui.page.evaluate(
        "(token) => sessionStorage.setItem('leveret-login', token)", f"Bearer {expired}"
    )


def test_an_expired_token_is_renewed_or_the_page_says_why_not(ui, provider):
    log_in(ui)
    expect(ui.main).to_contain_text("Add a queue")
    ui.press("Add a queue")
    ui.fill({"Name": "jobs"})
    run_out(ui, provider)
    ui.page.keyboard.press("Enter")
    ui.is_told("jobs")
    assert len(provider.asked_at("/token")) == 2

    provider.refresh_tokens.clear()
    run_out(ui, provider)
    ui.comes_to_see("could not be renewed. The provider refused: invalid_grant.")


def test_each_failure_of_a_login_is_put_plainly(ui, provider):
    provider.routes[DISCOVERY] = lambda request: (503, {}, "")
    log_in(ui)
    is_shown(ui, "The provider is down")
    provider.reset()
    provider.routes["/authorize"] = lambda request: provider.authorize(
        request._replace(parameters=request.parameters | {"state": "another"})
    )
    click(ui, "Log in with Staff")
    is_shown(ui, "not for a login that was begun in this tab")
    assert provider.asked_at("/token") == []

    provider.reset()
    for claims, words in [
        (None, "The provider refused: access_denied: <b>No</b>."),
        ({"sub": "ann", "aud": "other"}, "The broker does not accept the provider's token"),
    ]:
        provider.claims = claims
        click(ui, "Log in with Staff")
        is_shown(ui, words)
    click(ui, "Back")
    provider.claims = {"sub": "ann", "scope": scopes("read:*/*")}
    click(ui, "Log in with Staff")
    is_shown(ui, "This user has no tag that allows the management page")
    click(ui, "Log out at the provider")
    is_shown(ui, "Log in with Staff")
    assert provider.logouts == 1


def test_a_portal_logs_in_at_once_and_any_other_site_only_if_the_user_agrees(visit, provider):
    ui = visit(provider.homes[-1].rstrip("/"), also=provider.url)  # No form may go to the other.
    ui.page.goto(f"{ui.url}/login?strict_auth_mechanism=oauth2:portal#/exchanges/%2F")
    expect(ui.page.get_by_role("button")).to_have_text(["Log in with portal"])
    click(ui, "Log in with portal")
    click(ui, "Broker")
    expect(ui.main).to_contain_text("amq.topic")
    assert ui.page.url == f"{ui.url}/#/exchanges/%2F"

    provider.claims["sub"] = "bob"
    as_ann = header(ui)
    ui.page.goto("about:blank")
    ui.page.set_content(provider.portal(None)[2])
    click(ui, "Broker")
    is_shown(ui, "Another site has sent a login as bob")
    assert header(ui) == as_ann
    click(ui, "Go on")
    expect(ui.page.locator("footer")).to_contain_text("bob")
    ui.wait(3600)
    run_out(ui, provider)
    ui.comes_to_see("its token has expired")


def test_a_proxy_may_add_the_token(ui, provider):
    ui.page.set_extra_http_headers({"Authorization": f"Bearer {provider.mint(**provider.claims)}"})
    ui.open("queues")
    expect(ui.main).to_contain_text("Add a queue")
    assert header(ui) == ""
    ui.page.set_extra_http_headers({})
    ui.comes_to_see("the broker no longer accepts its token")
