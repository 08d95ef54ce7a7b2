"""Starts either broker, with every protocol on, from the same two files."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

from conformance.process import BrokerProcess, free_port
from conformance.rabbitmq import RabbitMq

PROTOCOL_PLUGINS = [f"rabbitmq_{name}" for name in ("stream", "web_mqtt", "web_stomp")]
LOGIN_PLUGINS = [
    f"rabbitmq_auth_backend_{name}"
    for name in ("cache", "http", "internal_loopback", "ldap", "oauth2")
]
PLUGINS = [*PROTOCOL_PLUGINS, *LOGIN_PLUGINS, "rabbitmq_auth_mechanism_ssl"]


@dataclass
class Target:
    """It has the attributes by which the tests' clients find a broker."""

    port: int
    http_url: str
    mqtt_port: int
    stomp_port: int
    stream_port: int
    web_mqtt_port: int
    web_stomp_port: int
    leveret: BrokerProcess | None = None


def _listeners():
    mqtt, stomp, stream, web_mqtt, web_stomp = ports = [free_port() for _ in range(5)]
    settings = f"""
mqtt.listeners.tcp.1 = 127.0.0.1:{mqtt}
stomp.listeners.tcp.1 = 127.0.0.1:{stomp}
stream.listeners.tcp.1 = 127.0.0.1:{stream}
web_mqtt.tcp.ip = 127.0.0.1
web_mqtt.tcp.port = {web_mqtt}
web_stomp.tcp.ip = 127.0.0.1
web_stomp.tcp.port = {web_stomp}
"""
    return ports, settings


@contextlib.contextmanager
def on_rabbitmq(settings, advanced="[]."):
    ports, listeners = _listeners()
    with RabbitMq(*PLUGINS, settings=listeners + settings, advanced=advanced) as peer:
        yield Target(peer.port, peer.http_url, *ports)


@contextlib.contextmanager
def on_leveret(
    settings, advanced="[].", flags=("--in-memory", "--redis-port=0", "--test-controls")
):
    ports, listeners = _listeners()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rabbitmq.conf").write_text(listeners + settings)
        Path(folder, "advanced.config").write_text(advanced)
        env = {
            "RABBITMQ_ADVANCED_CONFIG_FILE": f"{folder}/advanced.config",
            "RABBITMQ_ENABLED_PLUGINS": ",".join(PLUGINS),
        }
        with BrokerProcess("--config", f"{folder}/rabbitmq.conf", *flags, env=env) as broker:
            yield Target(broker.port, broker.http_url, *ports, broker)
