"""A backlog goes through a shovel: Leveret's between two Leverets, RabbitMQ's between two of it."""

import functools
import json
import time
from statistics import median

from benchmarks import brokers
from conformance.bulk import Amqp, declare, message, method
from conformance.process import api
from conformance.rabbitmq import RabbitMq

MESSAGES, RUNS = 50_000, 3
BODY = bytes(1024)
PORTION = 1000
# Name: whether the source is across a socket, whether the destination is, and their protocol.
WAYS = {
    "local to local": (False, False, "amqp091"),
    "local to local, protocol `local`": (False, False, "local"),
    "local to remote": (False, True, "amqp091"),
    "remote to local": (True, False, "amqp091"),
}
DELIVERY_MODES = {"transient": 1, "persistent": 2}


def rate(home, far, way, mode, messages):
    """With confirms and the default prefetch, between classic queues."""
    *are_remote, protocol = WAYS[way]
    source, destination = (far if is_remote else home for is_remote in are_remote)
    value = {"src-queue": "in", "dest-queue": "out"}
    for side, broker in (("src", source), ("dest", destination)):
        value |= {f"{side}-uri": far.url if broker is far else "amqp://"}
        value |= {f"{side}-protocol": protocol}
    with Amqp(source.port) as giver, Amqp(destination.port) as taker:
        giver.do(declare("in"))
        taker.do(declare("out"))
        for first in range(0, messages, PORTION):
            giver.do(_portion(first, mode))
        _await(giver, "in", messages)
        api(home, "parameters/shovel/%2F/s", json.dumps({"value": value}).encode(), "PUT")
        begun, started = _await(taker, "out", 1), time.perf_counter()
        _await(taker, "out", messages)
        seconds = time.perf_counter() - started
        api(home, "parameters/shovel/%2F/s", method="DELETE")
        giver.do(method("queue.delete", queue="in"))
        taker.do(method("queue.delete", queue="out"))
    return (messages - begun) / seconds


@functools.cache
def _portion(first, mode):
    return b"".join(
        message("in", BODY, delivery_mode=mode, message_id=str(number), headers={"kind": "job"})
        for number in range(first, first + PORTION)
    )


def _await(client, queue, count):
    while (ready := client.ready(queue)) < count:
        time.sleep(0.005)
    return ready


def measure(messages=MESSAGES, runs=RUNS):
    yield "Ends", "Messages", "Ratio", "Leveret /s", "RabbitMQ /s"
    with (
        brokers.leveret() as leveret,
        brokers.leveret() as far_leveret,
        RabbitMq("rabbitmq_shovel") as rabbitmq,
        RabbitMq() as far_rabbitmq,
    ):
        pairs = (leveret, far_leveret), (rabbitmq, far_rabbitmq)
        for way in WAYS:
            for name, mode in DELIVERY_MODES.items():
                rounds = [[rate(*pair, way, mode, messages) for pair in pairs] for _ in range(runs)]
                ratio = median(ours / theirs for ours, theirs in rounds)
                rates = [f"{median(each):,.0f}" for each in zip(*rounds, strict=True)]
                yield way, name, f"{ratio:.1f}x", *rates
