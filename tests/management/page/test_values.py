"""No value changes between the broker and the screen, in either direction."""

from datetime import datetime
from decimal import Decimal

import pika
import pytest
from playwright.sync_api import expect

from tests.helpers import drain

BIG = 1234567890123456789


def test_headers_are_shown_exactly(ui, leveret, channel):
    channel.queue_declare("jobs")
    headers = {
        "big": BIG, "whole": 1.0, "text": "1", "spaces": " a  b\n", "raw": b"ok\xff",
        "price": Decimal("1.10"), "at": datetime.fromisoformat("2026-01-02T03:04:05Z"),
        "nested": {"nan": float("nan"), "list": [BIG, None]},
    }  # fmt: skip
    leveret.publish("", "jobs", b"  two\n\tlines ", headers=headers)
    ui.enter("queues/%2F/jobs?tab=messages")
    expect(ui.messages).to_have_count(1)
    assert ui.messages.locator("code").all_inner_texts() == [
        f"big: {BIG}", "whole: 1.0", 'text: "1"', r'spaces: " a  b\n"', "raw: bytes(6f 6b ff)",
        "price: decimal(1.10)", "at: time(2 Jan 2026, 03:04:05 UTC)",
        f"nested: {{nan: nan, list: [{BIG}, null]}}",
    ]  # fmt: skip
    assert ui.messages.locator("pre").inner_text() == "  two\n\tlines "


def test_headers_and_properties_are_published_exactly(ui, leveret, channel):
    channel.queue_declare("jobs")
    ui.enter("queues/%2F/jobs?tab=publish")
    typed = {
        "integer": str(BIG), "float": "1", "text": " 1 ", "bytes": "ff 00", "boolean": "True",
        "JSON": f"[{BIG}, 1.0]",
    }  # fmt: skip
    for number, (kind, text) in enumerate(typed.items(), 1):
        ui.add_pair("header", number, kind, kind, text)
    ui.main.get_by_text("Properties").click()
    ui.fill({"message_id": "m-1", "priority": "3", "timestamp": "2026-01-02T03:04:05Z"})
    ui.press("Publish")
    ui.sees("Published, with an empty body.")
    assert repr(leveret.peek("jobs")[0].headers) == repr(
        {
            "integer": BIG, "float": 1.0, "text": " 1 ", "bytes": b"\xff\0", "boolean": True,
            "JSON": [BIG, 1.0],
        }
    )  # fmt: skip
    _, sent, _ = drain(channel, "jobs")[0]
    assert (sent.message_id, sent.priority, sent.timestamp) == ("m-1", 3, 1767323045)
    assert (sent.delivery_mode, sent.content_type) == (2, None)


@pytest.mark.parametrize("body", ["é".encode() * 700_000 + b"end", bytes(range(256)) * 9], ids=len)
def test_a_long_body_opens_and_downloads_whole(ui, channel, body):
    channel.queue_declare("jobs")
    channel.basic_publish("", "jobs", b"another")
    channel.basic_publish("", "jobs", body, pika.BasicProperties(message_id="long"))
    ui.enter("queues/%2F/jobs?tab=messages&id=long")
    ui.press("Open")
    ui.sees("The first 1,048,576 bytes are shown." if len(body) > 10_000 else "0008f0  f0 f1")
    with ui.page.expect_download() as download:
        ui.press("Download body")
    assert download.value.path().read_bytes() == body


@pytest.mark.parametrize(("removed", "kept"), [("#", "%23"), ("%23", "#")])
def test_unbinding_removes_that_binding_alone(ui, api, channel, removed, kept):
    channel.queue_declare("jobs")
    for key in (kept, removed):
        channel.queue_bind("jobs", "amq.topic", key)
    ui.enter("queues/%2F/jobs?tab=bindings")
    ui.rows.filter(has_text=removed).get_by_role("button", name="Unbind").click()
    ui.sees("in the virtual host /")
    ui.press("Unbind")
    ui.is_told("Removed the binding")
    assert [each["routing_key"] for each in api.get("bindings/%2F/e/amq.topic/q/jobs")] == [kept]


def test_the_api_takes_a_binding_s_own_name_before_a_key_that_looks_like_it(api, channel):
    channel.queue_declare("jobs")
    for key in ("%23", "#"):
        channel.queue_bind("jobs", "amq.topic", key)
    between = "bindings/%2F/e/amq.topic/q/jobs"
    api.call("DELETE", f"{between}/%2523")
    assert [each["routing_key"] for each in api.get(between)] == ["%23"]
