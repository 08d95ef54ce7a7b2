"""Connections, traces, undelivered messages, definitions, charts, and all that on a cluster."""

import json

from playwright.sync_api import expect

from conformance.process import BrokerProcess
from tests.helpers import Api, bodies, connect, connect_redis, count, eventually


def test_an_unacked_message_leads_to_its_connection_which_is_found_by_name(ui, leveret, channel):
    channel.queue_declare("jobs")
    worker = connect(leveret, client_properties={"connection_name": "worker-7"}).channel()
    worker.basic_qos(prefetch_count=2)
    worker.basic_qos(prefetch_count=30, global_qos=True)
    worker.basic_consume("jobs", print, consumer_tag="resizer")
    for _ in range(3):
        leveret.publish("", "jobs", b"")
    ui.enter("queues/%2F/jobs?tab=messages&state=unacked")
    expect(ui.messages).to_have_count(2)
    ui.follow("worker-7")
    expect(ui.rows.first.locator("td")).to_contain_text(["1", "1", "2", "30", "2", "0"])
    expect(ui.rows.last.locator("td")).to_contain_text(["resizer", "jobs", "1", "2", "2"])
    ui.follow("Connections")
    expect(ui.rows).to_have_count(2)
    ui.main.get_by_label("Filter by name").fill("WORKER")
    expect(ui.rows).to_have_count(1)
    ui.follow("worker-7")
    ui.press("Close connection")
    ui.sees("2 unacked messages will be requeued")
    ui.press("Close connection")
    ui.is_told("Closed worker-7")
    assert count(channel, "jobs") == 3


def test_a_dropped_message_is_traced_explained_and_put_back(ui, leveret, channel):
    channel.queue_declare("jobs", arguments={"x-dead-letter-exchange": "amq.direct"})
    for name in ("order-1", "order-2"):
        leveret.publish("", "jobs", name, message_id=name)
        channel.basic_nack(channel.basic_get("jobs")[0].delivery_tag, requeue=False)
    count(channel, "jobs")
    ui.enter()
    ui.page.get_by_label("Trace a message id").fill("order-1")
    ui.page.keyboard.press("Enter")
    steps = ["published", "queued", "delivered", "rejected", "dead-lettered", "dropped"]
    expect(ui.main.locator(".timeline li")).to_contain_text(steps)
    ui.follow("Undelivered")
    ui.press("Why?")
    ui.sees("A consumer rejected it.", "exchange 'amq.direct' has no bindings")
    ui.press("Close")
    ui.messages.last.get_by_role("checkbox").check()
    ui.press("Put back 1 ticked")
    ui.sees("1 message would be put back")
    ui.press("Put back")
    ui.is_told("1 message put back")
    assert bodies(leveret.peek("jobs")) == [b"order-1"]


def test_every_unroutable_message_is_listed_and_explained_with_its_own_headers(
    ui, leveret, channel
):
    channel.queue_declare("jobs")
    channel.queue_bind("jobs", "amq.headers", arguments={"tier": 1})
    for number in range(25):
        leveret.publish("amq.headers", "", f"lost {number}", headers={"tier": 1.0})
    ui.enter()
    ui.follow("25 unroutable ones")
    ui.press("Next")
    expect(ui.messages.locator("pre")).to_have_text([f"lost {n}" for n in (4, 3, 2, 1, 0)])
    ui.press("Why?")
    ui.sees("header 'tier' is the float 1.0, wanted the integer 1")


def test_a_vhost_s_definitions_are_exported_and_imported_into_another(ui, api, channel, tmp_path):
    arguments = {"big": 1234567890123456789, "raw": b"\xff"}
    channel.queue_declare("jobs", durable=True, arguments=arguments)
    api.put("vhosts/copy")
    ui.enter("definitions/%2F")
    ui.field("What").select_option("one")
    with ui.page.expect_download() as download:
        ui.press("Export")
    text = download.value.path().read_text()
    assert json.loads(text) == api.get("definitions/%2F")
    ui.page.locator(".picker select").select_option("copy")
    eventually(lambda: ui.address == "definitions/copy")
    expect(ui.main.locator(".result").first).to_be_empty()
    file = tmp_path / "saved.json"
    file.write_text(text[:40])
    ui.field("File").set_input_files(file)
    ui.press("Check and import")
    ui.sees("The file is not JSON: it is cut off at line 1.")
    (file := tmp_path / "whole.json").write_text(text, encoding="utf-16")
    ui.field("File").set_input_files(file)
    ui.press("Check and import")
    ui.sees("is imported in the virtual host copy")
    ui.press("Import")
    ui.is_told("Imported whole.json")
    assert api.get("definitions/copy")["queues"] == api.get("definitions/%2F")["queues"]


def test_charts_have_the_past_when_the_page_opens(visit, request, monkeypatch):
    monkeypatch.setattr("leveret.management.app.SAMPLE_SECONDS", 0.02)
    broker = request.getfixturevalue("disk")
    api = Api(broker)
    api.put("queues/%2F/jobs")
    broker.publish("", "jobs", b"")
    eventually(lambda: len(api.get("page/vhosts/%2F")["past"]["time"]) > 20)
    ui = visit(broker.http_url)
    ui.enter()
    points = ui.main.locator("polyline").first.get_attribute("points").split()
    assert (len(points) > 20, points[0][:4], points[-1][:6]) == (True, "0.0,", "600.0,")


def test_the_page_of_one_node_works_on_the_vhost_of_another_and_outlives_it(visit, store_url):
    def start(name):
        return BrokerProcess(env={"RABBITMQ_NODENAME": f"n@{name}", "LEVERET_STORE": store_url})

    with start("owner") as owner, start("front") as front:
        channel = connect(owner, client_properties={"connection_name": "far"}).channel()
        channel.queue_declare("a/b", durable=True)
        ui = visit(front.http_url)
        ui.enter()
        ui.sees("n@owner", "n@front")
        ui.follow("Connections", "far")
        ui.sees("n@owner")
        ui.open("queues/%2F/a%2Fb?tab=publish")
        ui.add_pair("header", 1, "raw", "bytes", "ff")
        ui.press("Publish")
        ui.sees("Published")
        ui.follow("Messages")
        ui.sees("raw: bytes(ff)")
        owner.kill()
        ui.comes_to_see("Some figures are stale since")
        ui.follow("Summary")
        ui.comes_to_see("n@front")
        eventually(lambda: ui.wait(2) or not ui.banner.is_visible())
        expect(ui.main.locator(".figure").first).to_have_text("1ready")


def test_redis_keys_are_counted_and_filtered_by_type(ui, leveret):
    client = connect_redis(leveret)
    client.mset({"result:1": "done", "result:2": "failed"})
    client.hset("job", "state", "active")
    client.zadd("delayed", {"a": 1, "b": 2})
    ui.enter("redis/%2F")
    expect(ui.rows).to_contain_text(["2 members", "1 field", "4 bytes", "6 bytes"])
    ui.main.get_by_label("Type").select_option("sorted set")
    expect(ui.rows).to_have_text(["delayed2 memberssorted set"])
    ui.follow("Types")
    expect(ui.rows.first.locator("td")).to_have_text(["string", "2", "10 bytes"])
    ui.follow("hash")
    expect(ui.rows).to_have_text(["job1 fieldhash"])
    expect(ui.main.get_by_label("Type")).to_have_value("hash")
