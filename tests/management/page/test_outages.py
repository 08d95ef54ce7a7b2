"""The page says when it cannot hear the broker, and recovers by itself."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import requests
from playwright.sync_api import expect

from conformance.process import BrokerProcess, free_port
from tests.helpers import Api, connect, count, eventually, posix_only

RAW_ERRORS = ("Not_Authorized", "Failed to fetch", "Unexpected token")


def assert_plain(ui):
    text = ui.page.locator("body").inner_text()
    assert [each for each in RAW_ERRORS if each in text] == []


def recovers(ui):
    eventually(lambda: ui.wait(2) or not ui.banner.is_visible())


@posix_only
def test_a_paused_broker_shows_no_rate_and_is_sent_no_change(visit):
    with BrokerProcess("--in-memory") as broker:
        ui, channel = visit(broker.http_url), connect(broker).channel()
        channel.queue_declare("jobs")
        for _ in range(500):
            channel.basic_publish("", "jobs", b"")
        ui.log_in("queues/%2F/jobs")
        published = ui.main.locator(".legend span", has_text="Published")
        expect(published).to_contain_text("/s")
        ui.press("Purge")
        ui.sees("500 ready messages")
        broker.process.send_signal(signal.SIGSTOP)
        try:
            ui.comes_to_see("The figures are stale since")
            expect(published).to_have_text("Published ?")
            ui.press("Purge")
            ui.sees("nothing was sent")
            ui.comes_to_see("no answer in 20 s")
        finally:
            broker.process.send_signal(signal.SIGCONT)
        recovers(ui)
        assert count(channel, "jobs") == 500


def test_clicks_and_a_login_while_the_broker_is_stopped_need_no_reload(visit):
    flags = "--in-memory", "--http-port", free_port()
    with BrokerProcess(*flags) as broker:
        ui, stranger = visit(broker.http_url), visit(broker.http_url)
        stranger.open("")
        ui.log_in()
        ui.sees("Deepest queues")
    ui.follow("Exchanges")
    ui.comes_to_see("The broker cannot be reached.")
    expect(ui.banner).to_have_count(1)
    expect(ui.page.get_by_label("Password")).to_have_count(0)
    stranger.log_in("queues")
    expect(stranger.page.get_by_text("cannot be reached. Try again")).to_be_visible()
    assert_plain(ui)
    with BrokerProcess(*flags):
        ui.comes_to_see("amq.topic")
        recovers(ui)


@pytest.fixture
def proxy(leveret):
    """Serves the broker under /mq and decodes %2F, as nginx does. It can `fail` with a page."""
    state = SimpleNamespace(fail=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = leveret.http_url + self.path.removeprefix("/mq").replace("%2F", "/")
            answer = requests.request(
                self.command, url, headers=self.headers, data=body, timeout=60
            )
            status = state.fail and state.fail(self.command)
            self.send_response(status or answer.status_code)
            self.send_header("Content-Type", answer.headers.get("Content-Type", "text/html"))
            self.end_headers()
            self.wfile.write(b"<html>Sign in</html>" if status else answer.content)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # The page hangs up on what it no longer needs.
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/mq"
        yield state
        server.shutdown()


def test_a_proxy_s_own_pages_are_an_outage_and_a_lost_answer_is_in_doubt(visit, proxy, channel):
    channel.queue_declare("a/b")
    ui = visit(proxy.url)
    ui.log_in("queues/%2F/a%2Fb?tab=publish")
    ui.fill({"Body": "kept"})
    for status in (502, 200, 401):
        proxy.fail = lambda _, status=status: status
        ui.comes_to_see(f"answered for the broker, with status {status}")
        assert_plain(ui)
    proxy.fail = lambda method: method == "POST" and 504
    recovers(ui)
    ui.press("Publish")
    ui.sees("It may or may not have been done")
    expect(ui.field("Body")).to_have_value("kept")
    assert count(channel, "a/b") == 1


def test_an_ended_login_says_so_and_leads_back_to_the_same_place(ui, api):
    api.add_user("ann", "management")
    api.add_user("app")
    for user, password, text in (
        ("ann", "wrong", "Wrong user or password."),
        ("app", "app", "no tag that allows the management page"),
    ):
        ui.log_in("exchanges/%2F/amq.topic", user, password)
        expect(ui.page.get_by_text(text)).to_be_visible()
    ui.log_in("exchanges/%2F/amq.topic", "ann")
    ui.sees("Bindings that feed it")
    api.put("users/ann", password="new")
    ui.comes_to_see("Your login has ended")
    assert_plain(ui)
    ui.log_in(ui.address, "ann", "new")
    expect(ui.page.locator("h1")).to_have_text("amq.topic")


def test_a_login_ends_on_time_and_figures_show_though_they_are_off_for_tools(visit, configured):
    broker = configured("management.login_session_timeout = 5\nmanagement.disable_stats = true")
    ui = visit(broker.http_url)
    Api(broker).put("queues/%2F/jobs")
    ui.log_in("queues/%2F/jobs")
    ui.sees("Message rates")
    ui.wait(300)
    ui.comes_to_see("as each does after 5 minutes")


def test_an_alarm_is_on_every_screen_and_a_refused_publish_is_not_in_doubt(ui, leveret):
    leveret.block("low on disk")
    ui.log_in("exchanges/%2F/amq.topic?tab=publish")
    ui.sees("Publishers are blocked: low on disk")
    ui.press("Publish")
    expect(ui.main.locator(".result")).to_have_text("Publishers are blocked: low on disk.")
