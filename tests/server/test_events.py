import sys
from itertools import islice

import pika
import pytest

from conformance.process import BrokerProcess
from tests.helpers import Api, connect, connect_redis, count, drain, refused, run_tool
from tests.subscribers import SUBSCRIBERS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="there is no control socket")

EXCHANGE, PLUGIN = "amq.rabbitmq.event", "rabbitmq_event_exchange"
ENABLED = {"RABBITMQ_ENABLED_PLUGINS": PLUGIN, "RABBITMQ_NODENAME": "rabbit@box"}
WHO = "user_who_performed_action"


def listen(broker, *patterns, vhost="/"):
    channel = connect(broker, vhost=vhost).channel()
    channel.queue_declare("events", durable=True)
    for pattern in patterns:
        channel.queue_bind("events", EXCHANGE, pattern)
    return channel


def heard(channel):
    count(channel, "events")  # They arrive a turn after what causes them.
    return [(each.routing_key, p.headers) for each, p, _ in drain(channel, "events")]


def test_it_is_off_unless_enabled(channel):
    with refused(404):
        channel.exchange_declare(EXCHANGE, passive=True)


def test_clients_of_the_other_protocols_are_announced(configured):
    ports = "--stream-port", 0, "--mqtt-port", 0, "--stomp-port", 0
    broker = configured("", "--in-memory", *ports, **ENABLED)
    channel = listen(broker, "connection.*", "consumer.*")
    events = channel.consume("events", auto_ack=True, inactivity_timeout=20)
    assert next(events)[1].headers["queue"] == "events"
    for subscriber in SUBSCRIBERS.values():
        with subscriber(broker) as queue:
            pass
        seen = [(each.routing_key, p.headers.get("queue")) for each, p, _ in islice(events, 4)]
        assert seen == [
            ("connection.created", None), ("consumer.created", queue),
            ("consumer.deleted", queue), ("connection.closed", None),
        ]  # fmt: skip
        Api(broker).request("DELETE", f"queues/%2F/{queue}")


def test_event_has_rabbitmqs_properties_and_headers(configured):
    broker = configured("", **ENABLED)
    channel = listen(broker, "queue.*")
    channel.queue_declare("q", arguments={"x-max-length": 5, "x": {"a": [True, "b\n"]}})
    _, properties, body = next(channel.consume("events"))
    time = properties.headers.pop("timestamp_in_ms")
    assert (properties.delivery_mode, properties.timestamp, body) == (2, time // 1000, b"")
    assert properties.headers == {
        "name": "q", "vhost": "/", "type": "rabbit_classic_queue", "durable": False,
        "auto_delete": False, "exclusive": False, "owner_pid": "", "leader": "rabbit@box",
        "members": ["rabbit@box"], WHO: "guest",
        "arguments": [
            '{<<"x-max-length">>,signedint,5}',
            r'{<<"x">>,table,[{<<"a">>,array,[{bool,true},{longstr,<<"b\n">>}]}]}',
            '{<<"x-queue-type">>,longstr,<<"classic">>}',
        ],
    }  # fmt: skip


def test_life_of_a_client_is_told(configured):
    broker = configured("", "--in-memory", "--redis-port", 0, **ENABLED)
    listener = listen(broker, "#")
    with connect(broker) as connection:
        channel = connection.channel()
        channel.exchange_declare("x", auto_delete=True)
        channel.queue_declare("q", exclusive=True)
        channel.queue_bind("q", "x")
        channel.queue_bind("q", "x")
        channel.basic_consume("q", print)
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        connect(broker, password="wrong")
    client = connect_redis(broker)
    client.ping()
    events = heard(listener)
    assert [key for key, _ in events] == [
        "binding.created", "user.authentication.success", "connection.created", "channel.created",
        "exchange.created", "queue.created", "binding.created", "consumer.created",
        "consumer.deleted", "channel.closed", "binding.deleted", "queue.deleted",
        "exchange.deleted", "connection.closed", "user.authentication.failure",
        "connection.created",
    ]  # fmt: skip
    assert events[2][1]["pid"] == events[3][1]["connection"] == events[5][1]["owner_pid"]
    assert events[11][1][WHO] == "rmq-internal"


def test_changes_by_an_operator_are_told(configured):
    broker = configured("", **ENABLED)
    listener, api = listen(broker, "user.*", "#.policy.*", "parameter.*", "vhost.#"), Api(broker)
    api.add_user("u")
    api.put("policies/%2F/p", pattern="^events$", definition={"max-length": 99})
    api.call("DELETE", "policies/%2F/p")
    api.put("global-parameters/g", value={"k" * 300: [2**70, None]})
    api.put("vhosts/v")
    api.call("DELETE", "vhosts/v")
    events = heard(listener)
    assert [(key, headers["name"]) for key, headers in events] == [
        ("user.created", "u"), ("queue.policy.updated", "events"), ("policy.set", "p"),
        ("queue.policy.cleared", "events"), ("policy.cleared", "p"), ("parameter.set", "g"),
        ("vhost.created", "v"), ("vhost.deleted", "v"), ("vhost.down", "v"),
    ]  # fmt: skip
    assert events[5][1]["value"] == {"k" * 255: [str(2**70), "null"]}


def test_vhost_is_made_and_definitions_can_bind_in_it(configured, tmp_path):
    (tmp_path / "d.json").write_text("""{
        "vhosts": [{"name": "audit"}], "queues": [{"name": "q", "vhost": "audit"}],
        "bindings": [{"vhost": "audit", "source": "amq.rabbitmq.event", "destination": "q"}]
    }""")
    for flags, bound in (([], 0), (["--definitions", tmp_path / "d.json"], 1)):
        api = Api(configured("event_exchange.vhost = audit", "--in-memory", *flags, **ENABLED))
        assert [each["vhost"] for each in api.get("exchanges") if each["name"] == EXCHANGE] == [
            "audit"
        ]
        exported = api.get("definitions")
        assert (exported["exchanges"], len(exported["bindings"])) == ([], bound)


def test_tools_switch_it_and_it_outlives_a_restart(tmp_path):
    env = {
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(tmp_path / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(tmp_path),
    }
    with BrokerProcess(env=env) as broker:
        assert run_tool(env, "rabbitmq-plugins", "is_enabled", PLUGIN).returncode == 69
        assert "have been enabled" in run_tool(env, "rabbitmq-plugins", "enable", PLUGIN).stdout
        listen(broker, "queue.*", "alarm.*", "user.created", "connection.closed")
    with BrokerProcess(env=env) as broker:
        listener = connect(broker).channel()
        run_tool(env, "rabbitmqctl", "set_disk_free_limit", "1000000GB")
        run_tool(env, "rabbitmqctl", "add_user", "u", "p")
        events = heard(listener)
        assert [key for key, _ in events] == ["connection.closed", "alarm.set", "user.created"]
        assert (events[1][1]["source"], events[2][1][WHO]) == ("disk", "rmq-cli")
        assert "[E*]" in run_tool(env, "rabbitmq-plugins", "list", "event").stdout
        run_tool(env, "rabbitmq-plugins", "disable", PLUGIN)
        assert Api(broker).request("GET", f"exchanges/%2F/{EXCHANGE}").status_code == 404
    assert "the control socket created user 'u'" in broker.log
    assert (tmp_path / "plugins").read_text() == "[].\n"
    run_tool(env, "rabbitmq-plugins", "enable", "--offline", PLUGIN)
    assert (tmp_path / "plugins").read_text() == f"[{PLUGIN}].\n"


def test_it_comes_back_with_its_vhost(configured):
    broker = configured("", **ENABLED)
    listen(broker, "#")
    Api(broker).call("DELETE", "vhosts/%2F")
    Api(broker).put("vhosts/%2F")
    listener = listen(broker, "binding.*")
    assert [key for key, _ in heard(listener)] == ["binding.created"]


def test_events_of_every_node_reach_it(store_url):
    def node(name):
        names = {"RABBITMQ_NODENAME": f"n@{name}", "LEVERET_STORE": store_url}
        return BrokerProcess(env=ENABLED | names)

    with node("owner") as owner:
        listener = listen(owner, "user.created")
        with node("other") as other:
            Api(other).put("users/u", password="p")
            _, properties, _ = next(listener.consume("events", inactivity_timeout=30))
    assert (properties.headers["name"], properties.headers[WHO]) == ("u", "guest")
