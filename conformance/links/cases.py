"""The links that are tried. Each carries messages from one of the two brokers to the other."""

import json
from collections.abc import Callable
from typing import NamedTuple

from conformance.process import api

LEVERET, RABBITMQ = "Leveret", "RabbitMQ"
PLUGINS = ["rabbitmq_shovel"]


class Case(NamedTuple):
    """Its name is that of a queue on each broker, which exists before `set_up` is called.

    Messages are published to `exchange` on `source`, with that name as their key, and must
    arrive in the other broker's queue.
    """

    name: str
    source: str
    set_up: Callable  # It is given the name, the source and the destination.
    exchange: str = ""


def put(broker, path, **body):
    api(broker, path, json.dumps(body).encode(), "PUT")


def _put_shovel(home, name, src_uri, dest_uri):
    ends = {"src-uri": src_uri, "src-queue": name, "dest-uri": dest_uri, "dest-queue": name}
    put(home, f"parameters/shovel/%2F/{name}", value=ends | {"reconnect-delay": 1})


def pushing(name, source, destination):
    _put_shovel(source, name, "amqp://", destination.url)


def pulling(name, source, destination):
    _put_shovel(destination, name, source.url, "amqp://")


CASES = [
    Case("leveret-pushes", LEVERET, pushing),
    Case("leveret-pulls", RABBITMQ, pulling),
    Case("rabbitmq-pushes", RABBITMQ, pushing),
    Case("rabbitmq-pulls", LEVERET, pulling),
]
