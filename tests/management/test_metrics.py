import re
import threading

import pika
import pytest
import requests

from conformance.metrics import scrapes, workload
from leveret import Broker
from leveret.core.node import Node
from leveret.management.metrics import scrape
from tests.helpers import PERSISTENT, Api, Gate, connect, count, eventually

# Where the recording is not to be matched: what Leveret gives instead.
DIFFERENCES = {
    # What a closed channel did still counts.
    "rabbitmq_channel_get_total{}": 3,
    "rabbitmq_channel_messages_confirmed_total{}": 79,
    "rabbitmq_channel_messages_published_total{}": 82,
    "rabbitmq_queue_messages_published_total{}": 82,
    # So does what another exchange passes on.
    "rabbitmq_exchange_messages_published_total{exchange=back,vhost=/}": 4,
    # A stream's five messages have sizes.
    "rabbitmq_queue_messages_bytes{}": 5598 + 750,
    "rabbitmq_queue_messages_ready_bytes{}": 4548 + 750,
    "rabbitmq_queue_messages_persistent{}": 37 + 5,
    # A connection that never opened did not close, and a transaction is not confirm mode.
    "rabbitmq_connections_closed_total{}": 0,
    "rabbitmq_global_messages_received_confirm_total{protocol=amqp091}": 81,
    # RabbitMQ did not have these heads in memory.
    **{
        f"rabbitmq_queue_head_message_timestamp{{queue=classic-{name}-maxlen,vhost=/}}": 1700000001
        for name in ("disabled", "lost", "once")
    },
}


def text(broker, path=""):
    return scrapes.fetch(f"{broker.http_url}/metrics{path}")


def values(broker, path=""):
    found = scrapes.values_in(text(broker, path))
    return {series.removeprefix("rabbitmq_"): value for series, value in found.items()}


@pytest.fixture(scope="module")
def worked():
    with Broker() as broker, workload.run(broker.port, lambda: broker.advance(12)):
        yield broker


@pytest.mark.parametrize(("path", "recorded"), scrapes.read_recording(scrapes.NAMES).items())
def test_each_of_rabbitmqs_names_is_served_unless_about_erlang_or_raft(worked, path, recorded):
    served = {
        name: (kind, set(labels) - {"leveret_version"})
        for name, kind, *labels in map(str.split, scrapes.names_in(text(worked, path[8:])))
    }
    for name, kind, *labels in map(str.split, recorded):
        if name in served:
            assert served[name][0] == kind, name
            # Where RabbitMQ had no sample, it showed no labels.
            assert not labels or served[name][1] == set(labels), name
        else:
            assert scrapes.group_of(name), name
    assert {name for name in served if not name.startswith("leveret_")} <= {
        line.split()[0] for line in recorded
    }


@pytest.mark.parametrize("path", scrapes.WITH_VALUES)
def test_the_workload_gives_rabbitmqs_values(worked, path):
    lines = scrapes.read_recording(scrapes.VALUES)[path]
    recorded = dict(line.rsplit(" ", 1) for line in lines)
    served = scrapes.values_in(scrapes.fetch(worked.http_url + path))
    assert {series: f"{served[series]:.15g}" for series in recorded if series in served} == {
        series: str(DIFFERENCES.get(series, value))
        for series, value in recorded.items()
        if "queue=brief" not in series  # RabbitMQ forgets a deleted queue only later.
    }


def test_the_families_repeat_the_per_object_figures(worked):
    query = "&".join(f"family={name}" for name in scrapes.FAMILIES.split())
    detailed, whole = values(worked, f"/detailed?{query}"), values(worked, "/per-object")
    shared = {
        series.removeprefix("detailed_"): str(value)
        for series, value in detailed.items()
        if series.startswith("detailed_") and scrapes.is_comparable(f"rabbitmq_{series[9:]}")
    }
    assert len(shared) > 500
    assert shared == {series: str(whole[series]) for series in shared}


def test_the_api_agrees_with_the_metrics(worked):
    api, served = Api(worked), values(worked, "/per-object")
    for queue in api.get("queues"):
        labels, stats = f"{{queue={queue['name']},vhost=/}}", queue["message_stats"]
        routed = [
            value
            for series, value in served.items()
            if series.startswith("queue_exchange_") and series.endswith(f",{labels[1:]}")
        ]
        assert stats["publish"] == sum(routed)
        assert stats["ack"] == served.get(f"queue_messages_acked_total{labels}", 0)
        assert stats["get"] == served.get(f"queue_get_ack_total{labels}", 0)
        if queue["type"] != "stream":
            head = served[f"queue_head_message_timestamp{labels}"]
            assert str(float(queue["head_message_timestamp"] or "nan")) == str(head)
            share = served[f"queue_consumer_utilisation{labels}"]
            assert queue["consumer_utilisation"] == pytest.approx(share, abs=0.01)
    for exchange in api.get("exchanges"):
        series = f"exchange_messages_published_total{{exchange={exchange['name']},vhost=/}}"
        assert exchange["message_stats"]["publish_in"] == served.get(series, 0)
    stats = api.get("overview")["message_stats"]
    assert stats["confirm"] == served["global_messages_confirmed_total{protocol=amqp091}"] == 79
    assert api.get("nodes")[0]["io_write_count"] == served["io_write_ops_total{}"] > 0


def test_no_total_falls_and_no_series_stays_when_things_go(leveret, api):
    def totals():
        return {series: n for series, n in values(leveret).items() if "_total{" in series}

    connection = workload.run(leveret.port, lambda: leveret.advance(12))
    endings = [
        lambda: api.call("DELETE", "queues/%2F/classic"),
        lambda: api.call("DELETE", "exchanges/%2F/front"),
        connection.close,
        lambda: api.call("DELETE", "vhosts/%2F"),
    ]
    for end, gone in zip(endings, ('"classic"', '"front"', "channel=", "vhost="), strict=True):
        before = totals()
        assert gone in text(leveret, "/per-object")
        end()
        after = totals()
        assert {series for series in before if after[series] < before[series]} == set()
        assert gone not in text(leveret, "/per-object")
    api.put("vhosts/%2F")
    assert api.get("vhosts/%2F")["message_stats"]["publish"] == 0


@pytest.fixture
def few_pairs(monkeypatch):
    """A broker with room for the four pairs that a publish and a get make."""

    def small_node(*arguments):
        node = Node(*arguments)
        node.meters.room_for_pairs = 4
        return node

    monkeypatch.setattr("leveret.server.server.Node", small_node)
    with Broker() as broker:
        yield broker


def use_queue(channel, name):
    channel.queue_declare(name)
    channel.basic_publish("", name, b"")
    channel.basic_get(name, auto_ack=True)


def test_the_pairs_of_what_has_gone_make_room_for_others(few_pairs):
    for _ in range(3):
        with connect(few_pairs) as connection:
            channel = connection.channel()
            for name in "ab":
                use_queue(channel, name)
                channel.queue_delete(name)
    assert values(few_pairs)["leveret_unpaired_counts_total{}"] == 0


def test_past_the_limit_on_pairs_the_other_totals_stay_right(few_pairs):
    channel = connect(few_pairs).channel()
    for name in "ab":
        use_queue(channel, name)
    served = values(few_pairs, "/per-object")
    assert "channel_get_total{queue=b,vhost=/}" not in served
    assert served["channel_get_total{queue=a,vhost=/}"] == 1
    assert served["queue_get_total{queue=b,vhost=/}"] == 1
    assert served["exchange_messages_published_total{exchange=,vhost=/}"] == 2
    assert served["leveret_unpaired_counts_total{}"] == 3


def test_an_exchange_counts_what_another_passes_on_but_not_an_explanation(leveret, api, channel):
    channel.exchange_declare("spare", "fanout")
    channel.exchange_declare("front", arguments={"alternate-exchange": "spare"})
    channel.exchange_bind("amq.fanout", "front", "on")
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.fanout")
    for key in ("on", "on", "off"):
        leveret.publish("front", key, b"")
        leveret.explain("front", key)
    stats = {each["name"]: each["message_stats"] for each in api.get("exchanges")}
    assert [
        (stats[name]["publish_in"], stats[name]["publish_out"])
        for name in ("front", "amq.fanout", "spare")
    ] == [(3, 2), (2, 2), (1, 0)]


def test_one_confirm_for_many_counts_for_each_exchange_and_not_for_a_nack(disk, monkeypatch):
    channel = connect(disk).channel()
    channel.queue_declare("q", durable=True)
    channel.queue_declare("full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    channel.queue_bind("q", "amq.fanout")
    channel._impl.confirm_delivery(lambda frame: None)  # The blocking channel would wait for each.
    gate = Gate(monkeypatch)
    gate.open.clear()
    for exchange, key in [("", "q"), ("amq.fanout", ""), ("", "q"), ("", "full"), ("", "q")]:
        channel.basic_publish(exchange, key, b"", PERSISTENT)
    eventually(lambda: values(disk)["channel_messages_published_total{}"] == 5)
    assert values(disk)["channel_messages_confirmed_total{}"] == 0
    gate.open.set()
    eventually(lambda: values(disk)["channel_messages_unconfirmed{}"] == 0)
    served = values(disk, "/per-object")
    for thing in ("channel", "exchange"):
        assert served[f"{thing}_messages_confirmed_total{{exchange=,vhost=/}}"] == 3
        assert served[f"{thing}_messages_confirmed_total{{exchange=amq.fanout,vhost=/}}"] == 1


def test_capacity_falls_while_messages_wait_and_recovers_after(leveret, api, channel):
    def capacity_after(seconds):
        count(channel, "q")
        leveret.advance(seconds)
        return api.get("queues/%2F/q")["consumer_capacity"]

    channel.queue_declare("q")
    assert capacity_after(0) == 0
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("q", lambda *_: None)
    channel.basic_publish("", "q", b"taken")
    assert capacity_after(10) == 1
    channel.basic_publish("", "q", b"waits")
    assert 0 < capacity_after(1) <= 0.5
    assert capacity_after(20) < 0.01
    channel.basic_ack(1)
    assert capacity_after(20) > 0.99


def test_a_direct_reply_counts_as_a_delivery_from_a_volatile_queue(leveret, channel):
    channel.queue_declare("q")
    channel.basic_consume("amq.rabbitmq.reply-to", lambda *_: None, auto_ack=True)
    channel.basic_publish("", "q", b"", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
    channel.basic_publish("", channel.basic_get("q")[1].reply_to, b"")
    count(channel, "q")
    series = "global_messages_delivered_total{protocol=amqp091,queue_type=rabbit_volatile_queue}"
    assert values(leveret)[series] == 1
    assert "reply-to" not in text(leveret, "/per-object")


def test_the_store_counts_its_commits_and_reads(paging):
    channel = connect(paging).channel()
    channel.queue_declare("q", durable=True)
    channel.confirm_delivery()
    before = values(paging)
    for _ in range(3):
        channel.basic_publish("", "q", bytes(1000), PERSISTENT)
    assert channel.basic_get("q")[2] == bytes(1000)
    served = values(paging, "/per-object")
    commits = "leveret_commit_duration_seconds_count{}"
    assert served[commits] >= before[commits] + 3
    assert served["leveret_commit_duration_seconds_sum{}"] > 0
    assert served["io_write_bytes_total{}"] > 3000
    assert served["io_read_bytes_total{}"] > 1000
    assert served["queue_disk_writes_total{queue=q,vhost=/}"] == 3
    assert served["queue_disk_reads_total{queue=q,vhost=/}"] >= 1


def test_a_stalled_loop_shows_as_lag(leveret):
    def stalls():
        served, name = values(leveret), "leveret_loop_lag_seconds"
        return served[f"{name}_count{{}}"] - served[f"{name}_bucket{{le=0.1}}"]

    before = stalls()
    leveret._do(lambda: threading.Event().wait(0.25))
    eventually(lambda: stalls() > before)


def test_a_vhost_parameter_leaves_only_the_vhosts_that_it_names(leveret, api):
    for vhost in "abc":
        api.put(f"vhosts/{vhost}")
        api.put(f"queues/{vhost}/q")
    query = "/detailed?family=queue_coarse_metrics&vhost=a&vhost=c&vhost=absent"
    assert set(re.findall(r'vhost="(.)"', text(leveret, query))) == {"a", "c"}


def test_an_unknown_family_gets_a_comment_and_an_unknown_path_a_404(leveret):
    lines = text(leveret, "/detailed?family=qu%0Aeues&family=ra_metrics").splitlines()
    assert lines[:2] == [
        r'# The family "qu\neues" is unknown.',
        '# The family "ra_metrics" is about Raft.',
    ]
    assert requests.get(f"{leveret.http_url}/metrics/other").status_code == 404
    assert requests.head(f"{leveret.http_url}/metrics/default").ok


def test_clients_are_served_while_a_scrape_waits_for_its_reader(leveret, api, channel):
    names = [f"{number:0250}" for number in range(4000)]
    api.post("definitions", queues=[{"name": name} for name in names])
    with requests.get(f"{leveret.http_url}/metrics/per-object", stream=True) as response:
        lines = response.iter_lines(1 << 16)
        next(line for line in lines if names[-1].encode() in line)
        channel.queue_delete(names[-1])
        infos = [line for line in lines if line.startswith(b"rabbitmq_queue_info")]
    assert len(infos) == len(names) - 1


def test_a_reader_that_stops_ends_its_scrape(leveret, api, monkeypatch):
    def ended():
        served = values(leveret, "/detailed")
        return sum(n for series, n in served.items() if "size_bytes_sum" in series) > 100_000

    monkeypatch.setattr(scrape, "WRITE_SECONDS", 0.01)
    api.post("definitions", queues=[{"name": f"{number:0250}"} for number in range(4000)])
    url = f"{leveret.http_url}/metrics/detailed?family=queue_metrics"
    with requests.get(url, stream=True) as response:
        eventually(ended)
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            b"".join(response.iter_content(1 << 16))
