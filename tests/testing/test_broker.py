import asyncio
import gc
import logging
import signal
import sys
import threading
import time
from datetime import timedelta
from unittest import mock

import aio_pika
import pika
import psutil
import pytest

from conformance.process import BrokerProcess
from leveret import Broker, BrokerError, StartupError
from tests.helpers import ROOT, TO_DEAD, Api, bodies, connect, count, refused, run_python

SHOP = {
    "exchanges": [{"name": "shop", "type": "topic"}],
    "queues": [{"name": "orders"}],
    "bindings": [{"source": "shop", "destination": "orders", "routing_key": "order.*"}],
}


@pytest.fixture
def shop():
    with Broker(definitions=SHOP) as broker:
        yield broker


def test_peek_gives_body_properties_and_address_and_changes_nothing(shop):
    assert shop.publish("shop", "order.new", '{"id": 1}', headers={"a": [1]}, message_id="m")
    [message] = shop.peek("orders")
    assert (message.json(), message.headers, message.message_id, message.reply_to) == (
        {"id": 1},
        {"a": [1]},
        "m",
        None,
    )
    assert (message.exchange, message.routing_key) == ("shop", "order.new")
    assert shop.peek("orders") == [message]
    assert not connect(shop).channel().basic_get("orders")[0].redelivered


def test_dict_or_list_is_published_as_json(shop):
    shop.publish("", "orders", {"id": 7, "to": "Zoë"})
    shop.publish("", "orders", [1], content_type="application/x-order")
    assert [(each.json(), each.content_type) for each in shop.peek("orders")] == [
        ({"id": 7, "to": "Zoë"}, "application/json"),
        ([1], "application/x-order"),
    ]
    with pytest.raises(TypeError, match="bytes, str, dict or list, not int"):
        shop.publish("", "orders", 7)


@pytest.mark.parametrize(
    ("definitions", "words"),
    [
        ({"queues": [{"name": "q", "arguments": {"x-message-ttl": -1}}]}, r"queues\[0\]"),
        ({"queues": [{"name": "q", "arguments": {"x-own": {1, 2}}}]}, r"queues\[0\]"),
        ({"queues": ["q"]}, r"queues\[0\]"),
        ({"bindings": [{"source": "a", "destination": "b"}]}, r"bindings\[0\]"),
        (ROOT / "absent.json", "cannot read definitions"),
        (ROOT / "README.md", "not valid JSON"),
    ],
)
def test_bad_definitions_raise_a_public_error(definitions, words):
    with pytest.raises(StartupError, match=words) as caught:
        Broker(definitions=definitions).start()
    assert isinstance(caught.value, BrokerError)


def test_definitions_of_another_type_are_refused():
    with pytest.raises(TypeError, match="a dict or a path, not list"):
        Broker(definitions=[SHOP])


def test_url_works_though_the_definitions_name_other_users():
    with Broker(definitions=ROOT / "conformance/files/export-4.2.json") as broker:
        assert count(connect(broker, vhost="billing").channel(), "invoices") == 0


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda broker: broker.publish("missing", "", b""), "no exchange 'missing'"),
        (
            lambda broker: broker.publish("", "", b"", contenttype="x"),
            "no message property 'contenttype'",
        ),
        (lambda broker: broker.peek("missing"), "no queue 'missing'"),
        (lambda broker: broker.peek("q", vhost="missing"), "no vhost 'missing'"),
        (lambda broker: broker.advance(-1), "seconds must be from 0"),
    ],
)
def test_mistakes_are_named(leveret, mistake, words):
    with pytest.raises(BrokerError, match=words):
        mistake(leveret)


def test_wait_for_returns_when_another_thread_publishes(shop):
    channel = connect(shop).channel()
    publisher = threading.Thread(
        target=lambda: [channel.basic_publish("shop", "order.new", b"%d" % n) for n in range(3)]
    )
    publisher.start()
    assert bodies(shop.wait_for("orders", 3)) == [b"0", b"1", b"2"]
    publisher.join()


async def test_async_forms_leave_the_tests_loop_running():
    async with Broker(definitions=SHOP) as broker, await aio_pika.connect(broker.url) as connection:
        exchange = await (await connection.channel()).get_exchange("shop")
        with pytest.raises(TimeoutError, match="_async form"):
            broker.wait_for("orders", timeout=0)
        sending = asyncio.create_task(exchange.publish(aio_pika.Message(b"late"), "order.new"))
        assert bodies(await broker.wait_for_async("orders")) == [b"late"]
        await sending


def test_redelivery_after_a_quiet_while_has_the_whole_consumer_timeout(channel, leveret):
    channel.queue_declare("q", durable=True, arguments={"x-consumer-timeout": 60_000})
    channel.basic_consume("q", lambda *_: None)
    channel.basic_publish("", "q", b"")
    leveret.peek("q")
    clock = leveret._server.node.clock
    clock.latest -= 30_000  # It can lag by a quarter of a second, when nothing is read.
    leveret.redeliver()
    leveret.advance(45)
    assert bodies(leveret.peek("q", state="unacked")) == [b""]


def test_timeout_shows_the_queues_and_why_a_message_missed(shop):
    shop.publish("shop", "orders.new", b"typo")
    with pytest.raises(TimeoutError) as caught:
        shop.wait_for("orders", timeout=0.01)
    assert "orders: 0 ready, 0 unacked" in str(caught.value)
    assert "key 'orders.new' does not fit 'order.*'" in str(caught.value)
    assert bodies(shop.unroutable) == [b"typo"]


def test_idle_means_acked_and_the_record_outlives_the_message(shop):
    channel = connect(shop).channel()
    channel.basic_publish("shop", "order.new", b"work")
    delivery, _, _ = next(channel.consume("orders"))
    assert bodies(shop.peek("orders", state="unacked")) == [b"work"]
    with pytest.raises(TimeoutError, match="1 unacked"):
        shop.wait_until_idle(0.01)
    channel.basic_ack(delivery.delivery_tag)
    shop.wait_until_idle()
    assert bodies(shop.published) == [b"work"]


def test_one_advance_runs_a_whole_chain_in_order(either):
    channel = connect(either).channel()
    channel.queue_declare("dead")
    channel.queue_declare("slow", arguments=TO_DEAD | {"x-message-ttl": 250_000})
    channel.queue_declare("second", arguments=TO_DEAD | {"x-message-ttl": 100_000})
    channel.queue_declare(
        "first",
        arguments=TO_DEAD | {"x-message-ttl": 100_000, "x-dead-letter-routing-key": "second"},
    )
    either.publish("", "slow", b"after 250 s")
    either.publish("", "first", b"after 200 s")
    either.advance(timedelta(days=1))
    assert bodies(either.peek("dead")) == [b"after 200 s", b"after 250 s"]
    assert channel.is_open


def test_connections_are_dropped_abruptly_or_with_a_code(leveret):
    channel = connect(leveret).channel()
    assert leveret.drop_connections() == 1
    with pytest.raises(pika.exceptions.StreamLostError):
        channel.queue_declare("q")
    channel = connect(leveret).channel()
    leveret.drop_connections(320, "maintenance")
    with refused(320, "maintenance"):
        channel.queue_declare("q")


def test_nacked_publishes_are_not_queued(shop):
    channel = connect(shop).channel()
    channel.confirm_delivery()
    shop.nack_next(2)
    for _ in range(2):
        with pytest.raises(pika.exceptions.NackError):
            channel.basic_publish("", "orders", b"refused")
    channel.basic_publish("", "orders", b"taken")
    assert bodies(shop.peek("orders")) == [b"taken"]


def test_reset_empties_the_broker_and_keeps_connections_and_topology(shop):
    channel = connect(shop).channel()
    channel.confirm_delivery()
    shop.publish("", "orders", b"old")
    shop.block()
    shop.nack_next()
    shop.reset()
    channel.basic_publish("shop", "order.new", b"new")
    assert bodies(shop.peek("orders")) == bodies(shop.published) == [b"new"]


def test_patched_time_does_not_reach_the_broker():
    frozen = mock.Mock(return_value=0.0)
    with (
        mock.patch.multiple(time, time=frozen, monotonic=frozen),
        Broker(definitions=SHOP) as broker,
    ):
        broker.publish("", "orders", b"", expiration="5000")
        with pytest.raises(TimeoutError):
            broker.wait_for("orders", 2, timeout=0.01)
        broker.advance(5)
        assert broker.peek("orders") == []


def test_host_process_is_left_alone_and_nothing_leaks(tmp_path):
    def state():
        gc.collect()
        process = psutil.Process()
        return (
            threading.active_count(),
            process.num_handles() if sys.platform == "win32" else process.num_fds(),
            gc.get_threshold(),
            sys.getswitchinterval(),
            signal.getsignal(signal.SIGTERM),
            list(logging.root.handlers),
            logging.getLogger("leveret").level,
            sum(type(each).__name__ == "Node" for each in gc.get_objects()),
        )

    def cycle(**options):
        with Broker(**options) as broker, connect(broker):
            Api(broker).get("overview")

    cycle()
    before = state()
    for _ in range(10):
        cycle()
        cycle(data_dir=tmp_path)
    assert state() == before


def test_plugin_is_light_works_beside_a_broker_py_and_reports_failures(tmp_path):
    (tmp_path / "broker.py").write_text("OURS = True")
    (tmp_path / "test_app.py").write_text("""
import sys, broker

def test_nothing_heavy_is_loaded():
    assert broker.OURS and not {"leveret.core", "uvloop", "aiohttp"} & set(sys.modules)

def test_management_is_loaded_only_on_use(leveret_session):
    assert leveret_session.url and "aiohttp" not in sys.modules
    assert leveret_session.stream_port and "leveret.protocols.stream" not in sys.modules

def test_fails(leveret):
    leveret.publish("amq.topic", "lost.key", "payload")
    assert False
""")
    output = run_python("-m", "pytest", "-p", "no:cacheprovider", cwd=tmp_path).stdout
    assert "1 failed, 2 passed" in output
    assert "key 'lost.key': b'payload'" in output.partition("Leveret broker (leveret)")[2]


def test_report_shows_redis_keys_and_comes_once_for_each_broker(tmp_path):
    (tmp_path / "test_app.py").write_text("""
import pytest, redis

@pytest.fixture
def same(leveret):
    return leveret

def test_fails(same, leveret, leveret_session):
    client = redis.from_url(same.redis_url, db=2, socket_keepalive=False)
    client.rpush("jobs", "a", "b")
    client.xadd("events", {"a": 1})
    client.xgroup_create("events", "workers", "0")
    client.xreadgroup("workers", "first", {"events": ">"})
    assert False
""")
    output = run_python("-m", "pytest", "-p", "no:cacheprovider", cwd=tmp_path).stdout
    assert output.count("Leveret broker (") == 2
    assert output.count("'jobs' in database 2: 2 items") == 1
    assert "'events' in database 2: 1 entries; group 'workers' has 1 pending" in output


def test_controls_are_routes_only_with_the_flag_and_only_for_administrators(api):
    assert api.request("POST", "test/advance", {"seconds": 1}).status_code == 404
    with BrokerProcess("--in-memory", "--test-controls") as broker:
        api, channel = Api(broker), connect(broker).channel()
        api.add_user("watcher", "monitoring")
        assert Api(broker, "watcher", "watcher").request("POST", "test/block").status_code == 401
        channel.queue_declare("dead", durable=True)
        channel.queue_declare("wait", arguments=TO_DEAD | {"x-message-ttl": 3_600_000})
        channel.basic_publish("", "wait", b"retry")
        assert (
            api.request("POST", "test/wait-for", {"queue": "dead", "timeout": 0.01}).status_code
            == 408
        )
        api.post("test/advance", seconds=3600)
        assert [m["payload"] for m in api.post("test/wait-for", queue="dead")] == ["retry"]
        channel.basic_get("dead")
        assert api.post("test/redeliver") == {"redelivered": 1}
        api.post("test/wait-until-idle")
        api.post("test/nack-next", count=1)
        api.post("test/block")
        assert api.request("GET", "health/checks/alarms").status_code == 503
        api.post("test/unblock")
        [message] = api.get("test/published")
        assert message["fate"] == "wait: dead-lettered to dead (expired); dead: waiting"
        assert [each["deliveries"] for each in message["fates"]] == [0, 1]
        api.post("test/reset")
        assert api.get("test/published") == api.get("test/unroutable") == []
        assert api.post("test/drop-connections", code=320) == {"dropped": 1}
        api.post("test/restart")
        assert [queue["name"] for queue in api.get("queues")] == ["dead"]
