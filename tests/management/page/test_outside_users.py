"""The screens, for a user whose password or rights are not the broker's own."""

import pytest
from playwright.sync_api import expect

from conformance.logins.brokers import on_leveret
from conformance.logins.judge import Judge, usual_rule
from tests.helpers import Api

ADMINISTRATOR = "ann+administrator"
PAGE = {"X-Leveret-Page": "1"}


def rule(subject, asked):
    is_configuring = asked.get("permission") == "configure"
    return "deny" if is_configuring and asked["name"] == "kept" else usual_rule(subject, asked)


@pytest.fixture(scope="module")
def broker():
    with Judge(rule) as judge, on_leveret(f"auth_backends.1 = http\n{judge.settings}") as started:
        yield started


def test_an_outside_user_is_offered_what_its_back_end_allows(visit, broker):
    api = Api(broker, ADMINISTRATOR, "right")
    api.put("vhosts/secret")
    api.call("DELETE", "users/guest")
    api.put(f"users/{ADMINISTRATOR}", password="other", tags="administrator")
    api.post("definitions", queues=[{"vhost": "/", "name": "kept", "durable": True}])
    ui = visit(broker.http_url)
    ui.log_in("queues/%2F", ADMINISTRATOR, "right")
    ui.press("Add a queue")
    ui.fill({"Name": "secret"})
    ui.page.keyboard.press("Enter")
    ui.sees("refused for user")
    ui.press("Cancel")
    expect(ui.main).not_to_contain_text("no permissions")
    ui.follow("kept")
    expect(ui.button("Purge")).to_be_visible()
    expect(ui.button("Delete")).to_have_count(0)

    ui.open("queues/secret")
    ui.sees("You have no permissions in this virtual host")
    expect(ui.main).not_to_contain_text("Grant some")

    ui.open("users/%2F")
    ui.press("Edit")
    ui.fill({"Password": "new", "Password again": "new"})
    ui.press("Save user")
    ui.is_told(f"Saved {ADMINISTRATOR}")
    ui.press("Remove")
    ui.sees("is removed from every virtual host")
    expect(ui.dialog).not_to_contain_text("This is you")
    ui.press("Remove")
    ui.is_told(f"Removed {ADMINISTRATOR}")


def test_an_administrator_whose_password_is_outside_needs_none_inside():
    chain = (
        "auth_backends.1 = internal\nauth_backends.2.authn = http\nauth_backends.2.authz = internal"
    )
    with Judge() as judge, on_leveret(f"{chain}\n{judge.settings}") as broker:
        Api(broker).put("users/bob", password_hash="", tags="administrator")
        bob = Api(broker, "bob", "right")
        assert bob.request("DELETE", "users/_guest", headers=PAGE).status_code == 204
        change = {"password": None, "tags": ["administrator", "monitoring"]}
        assert bob.request("PUT", "users/_bob", change, headers=PAGE).status_code == 204
        for method, body in [("PUT", change | {"tags": []}), ("DELETE", None)]:
            assert "no administrator" in bob.request(method, "users/_bob", body, headers=PAGE).text
