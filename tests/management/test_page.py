import shutil

import pytest
import redis
from playwright.sync_api import expect, sync_playwright

from tests.helpers import TO_DEAD, bodies, need

MARKUP = '<img src=x onerror="window.hacked=1"></script>'


@pytest.fixture
def page(leveret):
    need(chromium := shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", problems.append)
        page.on(
            "request",
            lambda request: (
                request.url.startswith(leveret.http_url) or problems.append(request.url)
            ),
        )
        page.on(
            "console", lambda line: "Content Security" in line.text and problems.append(line.text)
        )
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(leveret.http_url)
        yield page
        assert problems == []


def log_in(page, password="guest"):
    page.get_by_label("User").fill("guest")
    page.get_by_label("Password").fill(password)
    press(page, "Log in")


def press(page, button):
    page.get_by_role("button", name=button, exact=True).first.click()


def go(page, link):
    page.get_by_role("link", name=link, exact=True).first.click()


def test_markup_in_names_and_bodies_stays_text_in_every_view(leveret, api, channel, page):
    channel.exchange_declare(MARKUP, "topic")
    channel.queue_declare(MARKUP)
    channel.queue_bind(MARKUP, MARKUP, MARKUP)
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume(MARKUP, print, consumer_tag=MARKUP)
    for _ in range(2):
        leveret.publish(MARKUP, MARKUP, MARKUP, headers={MARKUP: MARKUP})
    api.post(
        "definitions",
        users=[{"name": MARKUP}],
        policies=[{"name": MARKUP, "pattern": MARKUP, "definition": {"expires": 9}}],
    )
    redis.from_url(leveret.redis_url).xgroup_create(MARKUP, MARKUP, mkstream=True)
    log_in(page, "wrong")
    expect(page.get_by_text("Wrong user or password.")).to_be_visible()
    log_in(page)
    for view in (
        "overview",
        "exchanges",
        "topology",
        "redis",
        "connections",
        "policies",
        "users",
        "queues",
    ):
        go(page, view)
        expect(page.locator("h1")).to_have_text(view, ignore_case=True)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0
    go(page, MARKUP)
    press(page, "Peek")
    expect(page.locator("pre")).to_have_text(MARKUP)
    assert page.evaluate("() => window.hacked") is None


def test_publish_explain_replay_and_purge_work_among_10000_queues(leveret, api, channel, page):
    api.post("definitions", queues=[{"name": f"bulk-{number}"} for number in range(10_000)])
    channel.queue_declare("dead")
    channel.queue_declare("jobs", arguments=TO_DEAD)
    log_in(page)
    go(page, "topology")
    expect(page.get_by_text("The first 40 of 10,002 queues")).to_be_visible()
    go(page, "queues")
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_label("Filter by name").fill("jobs")
    go(page, "jobs")
    press(page, "Explain route")
    expect(page.get_by_text("Routed to jobs.")).to_be_visible()
    page.get_by_label("Body").fill("from the page")
    press(page, "Publish")
    leveret.wait_for("jobs")
    channel.basic_nack(channel.basic_get("jobs")[0].delivery_tag, requeue=False)

    page.goto(f"{leveret.http_url}/#/queues/%2F/dead")
    expect(page.locator("h1")).to_have_text("dead")
    press(page, "Replay dead letters")
    assert bodies(leveret.wait_for("jobs")) == [b"from the page"]
    leveret.publish("", "dead", b"unwanted")
    with page.expect_response("**/contents?*"):
        press(page, "Purge")
    assert leveret.peek("dead") == []


@pytest.mark.parametrize(("noun", "kind"), [("queue", "quorum"), ("exchange", "topic")])
def test_the_add_form_declares_a_durable_one_with_its_type_and_arguments(api, page, noun, kind):
    log_in(page)
    go(page, f"{noun}s")
    expect(page.get_by_role("heading", name=f"Add a durable {noun}")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("added")
    page.get_by_label("Type").select_option(kind)
    page.get_by_label("Arguments (JSON)").fill('{"note": 1}')
    press(page, f"Add {noun}")
    expect(page.get_by_role("link", name="added")).to_be_visible()
    added = api.get(f"{noun}s/%2F/added")
    assert (added["type"], added["durable"], added["arguments"]["note"]) == (kind, True, 1)
