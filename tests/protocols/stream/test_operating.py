"""Turning the protocol on, and what the API, the metrics and the commands show of it."""

import json
import ssl
from urllib.parse import quote

import pytest
import requests
import trustme

from conformance.process import BrokerProcess
from conformance.stream import client as wire
from conformance.stream.client import OK, StreamClient, amqp
from leveret.config.load import load_config
from leveret.config.model import Endpoint
from tests.helpers import Api, posix_only, run_tool


def test_routes_and_metrics_show_connections_publishers_and_consumers(
    leveret, client, api, channel
):
    client.declare_publisher(1, "s", "me")
    for first in (0, 2):
        leveret.advance(1)
        client.publish(1, first, [amqp(b"")] * 2)
    client.subscribe(4, "s", credit=1, properties={"name": "reader"})
    client.store_offset("reader", "s", client.chunk().offset)
    client.metadata()
    [connection] = api.get("stream/connections/%2F")
    path = f"stream/connections/%2F/{quote(connection['name'])}"
    assert (api.get(path)["protocol"], len(api.get("connections"))) == ("stream", 2)
    [consumer] = api.get(f"{path}/consumers")
    assert api.get("stream/consumers") == [consumer]
    assert [consumer[key] for key in ("subscription_id", "consumed", "offset_lag")] == [4, 2, 2]
    publishers = api.get("stream/publishers/%2F/s")
    assert [(each["reference"], each["confirmed"]) for each in publishers] == [("", 0), ("me", 4)]
    assert api.get("stream/%2F/s/tracking") == {"offsets": {"reader": 0}, "writers": {"me": 3}}
    assert api.get("stream/%2F/s/tracking?type=writer") == {"writers": {"me": 3}}
    queue = api.get("queues/%2F/s")
    assert [each["consumer_tag"] for each in queue["consumer_details"]] == ["stream.subid-4"]
    assert (queue["message_stats"]["publish"], queue["message_stats"]["deliver_get"]) == (4, 2)
    api.get("health/checks/protocol-listener/stream")
    api.add_user("other", "management")
    other = Api(leveret, "other", "other")
    assert other.get("stream/publishers") == []
    assert other.request("DELETE", path).status_code == 401
    lag = 'rabbitmq_stream_consumer_max_offset_lag{vhost="/",queue="s"} 2.0'
    assert lag in scrape(leveret)
    api.call("DELETE", path)
    assert api.get("stream/consumers") == []
    assert {
        'rabbitmq_global_messages_confirmed_total{protocol="stream"} 4.0',
        'rabbitmq_global_messages_confirmed_total{protocol="amqp091"} 0.0',
    } <= set(scrape(leveret))


def scrape(broker):
    return requests.get(f"{broker.http_url}/metrics", auth=("guest", "guest")).text.splitlines()


def test_route_makes_a_super_stream(client, api):
    api.put(
        "stream/super-streams/%2F/o", **{"binding-keys": "eu, us", "arguments": {"max-age": "1h"}}
    )
    assert client.streams(wire.ROUTE, "us", "o") == (OK, ["o-us"])
    for body, reason in (
        ({}, "Must specify"),
        ({"partitions": 0}, "greater than 0"),
        ({"partitions": 10**12}, "at most 1000"),
        ({"partitions": 1, "binding-keys": "a"}, "not both"),
    ):
        assert reason in api.refusal("PUT", "stream/super-streams/%2F/p", body)


def test_keys_wait_for_the_plugin_and_may_come_as_erlang_arguments(tmp_path):
    (tmp_path / "rabbitmq.conf").write_text("")
    arguments = "-rabbitmq_stream advertised_host localhost tcp_listeners [7000]"
    environment = {"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": arguments}
    assert "stream" not in load_config(tmp_path / "rabbitmq.conf", environment).listeners
    environment["RABBITMQ_ENABLED_PLUGINS"] = "rabbitmq_stream_management"
    config = load_config(tmp_path / "rabbitmq.conf", environment)
    assert (config.listeners["stream"], config.warnings) == ([Endpoint(7000)], [])
    assert config.streams.advertised_host == "localhost"


def test_tls_listener_and_the_advertised_addresses(configured, dial, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    broker = configured(
        f"""
        ssl_options.certfile = {tmp_path}/pem
        ssl_options.keyfile = {tmp_path}/pem
        stream.listeners.tcp.1 = 0
        stream.listeners.ssl.1 = 0
        stream.advertised_host = plain.example
        stream.advertised_tls_host = tls.example
        stream.advertised_tls_port = 443
        stream.frame_max = 8192
        stream.heartbeat = 5
        """,
        RABBITMQ_ENABLED_PLUGINS="rabbitmq_stream",
    )
    plain = dial(broker, heartbeat=1)
    assert plain.create("s") == OK
    assert plain.metadata("s")["s"][1] == ("plain.example", broker.ports["stream"])
    with StreamClient(broker.ports["stream/ssl"], tls=context) as secure:
        assert secure.log_in().metadata("s")["s"][1] == ("tls.example", 443)
    assert (plain.offer, plain.read_frame()[0]) == ((8192, 5), wire.HEARTBEAT)


@posix_only
def test_commands_turn_it_on_and_manage_super_streams(tmp_path):
    def tool(command):
        done = run_tool(env, *command.split())
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "rabbitmq.conf").write_text("stream.listeners.tcp.1 = 127.0.0.1:0")
    env = {
        "RABBITMQ_CONFIG_FILE": str(tmp_path / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(tmp_path / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(tmp_path),
    }
    with BrokerProcess(env=env) as broker:
        assert "stream" not in broker.ports
        tool("rabbitmq-plugins enable rabbitmq_stream rabbitmq_stream_management")
        assert (tmp_path / "plugins").read_text() == "[rabbitmq_stream].\n"
        [port] = [
            n["port"] for n in Api(broker).get("overview")["listeners"] if n["protocol"] == "stream"
        ]
        tool("rabbitmq-streams add_super_stream o --partitions 2 --max-age PT1M30S")
        assert Api(broker).get("queues/%2F/o-1")["arguments"]["x-max-age"] == "90s"
        with StreamClient(port).log_in() as client:
            client.subscribe(7, "o-1")
            [row] = json.loads(tool("rabbitmq-streams list_stream_consumers --formatter json"))
            assert (row["subscription_id"], row["stream"]) == (7, "o-1")
            tool("rabbitmq-streams delete_super_stream o")
            assert client.pushed() == [wire.METADATA_UPDATE]
            tool("rabbitmq-plugins disable rabbitmq_stream")
            with pytest.raises(ConnectionResetError):
                client.expect(None)
        with pytest.raises(ConnectionRefusedError):
            StreamClient(port)
