"""Live data changes in place, and the address says what is shown."""

import pytest
from playwright.sync_api import expect

from tests.helpers import connect, connect_redis, eventually

MARKUP = '<img src=x onerror="window.hacked=1"></script>'
SECTIONS = (
    "Overview", "Exchanges", "Topology", "Undelivered", "Connections", "Redis", "Policies", "Users",
    "Virtual hosts", "Definitions", "Queues",
)  # fmt: skip


def add_queues(api, count, vhost="%2F"):
    api.post(f"definitions/{vhost}", queues=[{"name": f"q-{n:04}"} for n in range(count)])


def test_focus_and_a_half_made_click_survive_new_figures_and_a_new_order(ui, api, leveret):
    add_queues(api, 3)
    ui.enter("queues/%2F?sort=-messages_ready")
    link = ui.page.get_by_role("link", name="q-0000")
    link.focus()
    leveret.publish("", "q-0000", b"")
    ui.wait_until(ui.rows.first.get_by_text("q-0000"))
    expect(link).to_be_focused()
    link.hover()
    ui.page.mouse.down()
    leveret.publish("", "q-0000", b"")
    ui.wait_until(ui.rows.first.get_by_role("cell", name="2", exact=True))
    ui.page.mouse.up()
    expect(ui.page.locator("h1")).to_have_text("q-0000")


def test_a_link_into_a_vhost_keeps_every_section_and_form_there(ui, api):
    api.put("vhosts/shop")
    add_queues(api, 1, "shop")
    add_queues(api, 3)
    ui.enter("queues/shop/q-0000")
    ui.follow("Overview")
    expect(ui.main.locator(".figure", has_text="queues")).to_have_text("1queues")
    ui.follow("Policies")
    ui.press("Add a policy")
    ui.fill({"Name": "short", "Pattern": "^q", "Most messages": "1"})
    ui.sees("It matches 1 queue (q-0000)")
    ui.press("Save policy")
    ui.is_told("in the virtual host shop")
    assert [(p["vhost"], p["definition"]) for p in api.get("policies")] == [
        ("shop", {"max-length": 1})
    ]
    api.call("DELETE", "vhosts/shop")
    ui.comes_to_see("There is no virtual host shop")
    assert ui.address == "policies/shop"


def test_back_keeps_filter_order_and_page_and_an_emptied_page_gives_way(ui, api, channel):
    add_queues(api, 2000)
    ui.enter("queues")
    ui.sees("Page 1 of 40, 2,000 in all")
    ui.main.get_by_label("Filter by name").fill("q-00")
    ui.sees("Page 1 of 2")
    ui.press("Name", "Name", "Next")
    expect(ui.rows.first).to_contain_text("q-0049")
    ui.follow("q-0049")
    expect(ui.page.locator("h1")).to_have_text("q-0049")
    ui.page.go_back()
    expect(ui.rows.first).to_contain_text("q-0049")
    expect(ui.main.get_by_label("Filter by name")).to_have_value("q-00")
    for number in range(60):
        channel.queue_delete(f"q-{number:04}")
    ui.comes_to_see("q-0099")
    eventually(lambda: ui.address == "queues/%2F?name=q-00&sort=-name&page=1")


def test_peeked_messages_go_when_someone_else_purges(ui, leveret, channel):
    channel.queue_declare("jobs")
    leveret.publish("", "jobs", b"unwanted")
    ui.enter("queues/%2F/jobs?tab=messages")
    ui.sees("unwanted")
    channel.queue_purge("jobs")
    ui.comes_to_see("There are no ready messages.")
    expect(ui.messages).to_have_count(0)


def test_a_malformed_address_still_shows_a_page(ui, channel):
    channel.queue_declare("100%")
    ui.enter("queues/%2F/100%")
    expect(ui.page.locator("h1")).to_have_text("100%")
    for address, text in {
        "queues/%": "There is no virtual host %",
        "queues/%2F/%E0%A4": "There is no queue",
        "queues/%2F?page=-3&sort=%&name": "100%",
        "constructor/%2F": "No such page",
    }.items():
        ui.open(address)
        ui.sees(text)


@pytest.mark.parametrize("name", ["..", "a/b?c#d ~2e%2F", "\udcff "], ids=ascii)
def test_any_name_leads_to_its_own_queue(ui, api, name):
    api.post("definitions", queues=[{"name": each} for each in (name, "contents", "zebra")])
    ui.enter("queues/%2F")
    ui.rows.get_by_role("link").filter(has_not_text="contents").filter(has_not_text="zebra").click()
    ui.press("Delete")
    ui.sees("deleted for good")
    ui.press("Delete")
    ui.is_told("Deleted the queue")
    assert [queue["name"] for queue in api.get("queues")] == ["contents", "zebra"]


def test_markup_stays_text_and_nothing_overflows_a_phone_on_any_screen(ui, leveret, api):
    channel = connect(leveret, client_properties={"connection_name": MARKUP}).channel()
    channel.exchange_declare(MARKUP, "topic")
    channel.queue_declare(MARKUP, arguments={"x-max-length": 1})
    channel.queue_bind(MARKUP, MARKUP, MARKUP)
    for _ in range(2):
        leveret.publish(MARKUP, MARKUP, MARKUP, headers={MARKUP: MARKUP})
    api.post(
        "definitions",
        vhosts=[{"name": MARKUP}],
        users=[{"name": MARKUP}],
        policies=[{"name": MARKUP, "pattern": "^$", "definition": {"expires": 9}}],
    )
    connect_redis(leveret).xgroup_create(MARKUP, MARKUP, mkstream=True)
    ui.page.set_viewport_size({"width": 360, "height": 700})
    ui.enter()
    for section in SECTIONS:
        ui.follow(section)
        expect(ui.page.locator("h1")).to_contain_text(section)
        if section != "Definitions":
            ui.sees(MARKUP)
        assert ui.main.locator("img, script").count() == 0
        assert ui.page.evaluate("() => document.documentElement.scrollWidth") == 360
    lines = "cell => cell.querySelector('a').getClientRects().length"
    assert ui.rows.locator("td").first.evaluate(lines) == 1
    ui.follow(MARKUP, "Messages")
    expect(ui.main.locator("pre")).to_have_text(MARKUP)
    assert ui.page.evaluate("() => window.hacked") is None
