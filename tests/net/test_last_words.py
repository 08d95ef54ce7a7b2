"""A client that closes right after it writes is served, although its turn ends first."""

import socket
import ssl
from contextlib import suppress

import pytest
import trustme

from conformance.mqtt.client import DISCONNECT, Mqtt, packet, publish
from conformance.tunnel import Tunnel
from tests.helpers import Api, connect_redis, eventually

COUNT = 3000

pytestmark = pytest.mark.skipif(not hasattr(socket, "TCP_CORK"), reason="it needs TCP_CORK")


@pytest.fixture
def secured(configured, tmp_path):
    """A broker, and a way to open a socket to one of its listeners with TLS."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    broker = configured(
        f"""
        mqtt.listeners.tcp.1 = 127.0.0.1:0
        mqtt.listeners.ssl.1 = 127.0.0.1:0
        web_mqtt.tcp.listener = none
        web_mqtt.ssl.port = 0
        web_mqtt.ssl.certfile = {tmp_path / "pem"}
        web_mqtt.ssl.keyfile = {tmp_path / "pem"}
        redis.tcp.port = 0
        redis.ssl.port = 0
        ssl_options.certfile = {tmp_path / "pem"}
        ssl_options.keyfile = {tmp_path / "pem"}
        """,
        RABBITMQ_ENABLED_PLUGINS="rabbitmq_web_mqtt,rabbitmq_management",
    )

    def dial(listener):
        plain = socket.create_connection(("127.0.0.1", broker.ports[listener]), 20)
        return context.wrap_socket(plain, server_hostname="127.0.0.1")

    return broker, dial


def send_last(secure, data, *, notifies, through=None):
    secure.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # So the end comes with the data.
    for start in range(0, len(data), 4096):  # Over WebSocket, each is a frame.
        (through or secure).sendall(data[start : start + 4096])
    if notifies:
        secure.setblocking(False)
        with suppress(OSError):
            secure.unwrap()


@pytest.mark.parametrize("listener", ["mqtt/ssl", "https/web-mqtt"])
@pytest.mark.parametrize("notifies", [False, True])
def test_publishes_to_a_busy_subscriber_all_arrive(secured, notifies, listener):
    broker, dial = secured
    with Mqtt(broker.mqtt_port, "busy", session_expiry=60, receive_maximum=1) as subscriber:
        subscriber.subscribe("t", 1)
        secure = dial(listener)
        way = Tunnel(0, "mqtt", secure) if "web" in listener else secure
        with Mqtt(0, "hasty", sock=way) as client:
            client.publish("t", qos=1)
            burst = publish(5, "t", b"x" * 100) * COUNT + packet(DISCONNECT)
            send_last(secure, burst, notifies=notifies, through=way)
        api, queue = Api(broker), "queues/%2F/mqtt-subscription-busyqos1"
        eventually(lambda: api.get(queue)["messages"] == COUNT + 1, 20)


def test_redis_commands_are_all_run(secured):
    broker, dial = secured
    with dial("resp/ssl") as secure, connect_redis(broker) as redis:
        secure.sendall(b"PING\r\n")
        assert secure.recv(7) == b"+PONG\r\n"
        send_last(secure, b"CLIENT REPLY OFF\r\n" + b"INCR n\r\n" * 5000, notifies=True)
        eventually(lambda: int(redis.get("n") or 0) == 5000, 20)
