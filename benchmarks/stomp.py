"""The same STOMP workloads on Leveret and on RabbitMQ, by the broker's CPU for each message.

The client is Python, and sends a burst only when the last has come back, so no rate is given.
"""

import re
import time
from statistics import median

from benchmarks import brokers
from conformance.bulk import Amqp, declare, method
from conformance.process import free_port
from conformance.rabbitmq import RabbitMq
from conformance.stomp.client import Client, frame

SECONDS, RUNS, BURST = 2, 3, 200
QUEUE = "/amq/queue/load"
# Name: the size of a body, the ack mode, and the headers that differ from message to message.
WORKLOADS = {
    "auto": (16, "auto", ()),
    "acked, with ids": (256, "client-individual", ("amqp-message-id",)),
    "persistent, with receipts": (1024, "client-individual", ("amqp-message-id", "receipt")),
}


def _read_frames(client, count):
    pieces = []
    while count:
        pieces.append(client.socket.recv(1 << 20))
        if not pieces[-1]:
            raise SystemExit("the broker closed a connection")
        count -= pieces[-1].count(0)
    return b"".join(pieces)


def run(broker, port, workload):
    """Returns the microseconds of CPU for each message."""
    size, mode, varying = WORKLOADS[workload]
    fixed = {"destination": QUEUE, "persistent": str("receipt" in varying).lower()}
    burst = b"".join(
        frame("SEND", b"x" * size, fixed | dict.fromkeys(varying, f"m{n}")) for n in range(BURST)
    )
    with Amqp(broker.port) as admin, Client(port) as sender, Client(port) as receiver:
        admin.do(declare("load"))
        receiver.do("SUBSCRIBE", destination=QUEUE, id=1, ack=mode, prefetch_count=2 * BURST)
        before, end, messages = brokers.cpu_seconds(broker), time.monotonic() + SECONDS, 0
        while time.monotonic() < end:
            sender.socket.sendall(burst)
            acks = re.findall(rb"\nack:(.*)", _read_frames(receiver, BURST))
            receiver.socket.sendall(b"".join(b"ACK\nid:%b\n\n\0" % each for each in acks))
            _read_frames(sender, BURST * ("receipt" in varying))
            messages += BURST
        receiver.do("UNSUBSCRIBE", id=1)
        used = brokers.cpu_seconds(broker) - before
        admin.do(method("queue.delete", queue="load"))
    return 1e6 * used / messages


def compare(workload, ours, theirs):
    """Each is a broker and its port. The figures are medians, after a warm-up."""
    rounds = [(run(*ours, workload), run(*theirs, workload)) for _ in range(1 + RUNS)][1:]
    our_cpu, their_cpu = map(median, zip(*rounds, strict=True))
    ratio = median(each[1] / each[0] for each in rounds)
    return f"{ratio:.1f}x", f"{our_cpu:.1f}", f"{their_cpu:.1f}"


def measure():
    yield "Workload", "By CPU", "Leveret µs", "RabbitMQ µs"
    port = free_port()
    with (
        RabbitMq(
            "rabbitmq_stomp", settings=f"stomp.listeners.tcp.1 = 127.0.0.1:{port}"
        ) as rabbitmq,
        brokers.leveret("--stomp-port", 0) as leveret,
    ):
        for workload in WORKLOADS:
            yield workload, *compare(workload, (leveret, leveret.ports["stomp"]), (rabbitmq, port))
