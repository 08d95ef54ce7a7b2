"""The same AMQP 1.0 workloads on Leveret and on RabbitMQ, by rate and by the broker's CPU."""

import time

from proton import Message
from proton.handlers import MessagingHandler
from proton.reactor import Container

from benchmarks import brokers, rates
from benchmarks.throughput import generator
from conformance.bulk import Amqp, declare, method
from conformance.rabbitmq import RabbitMq

SECONDS, RUNS, WARM_UP = 2, 3, 20_000
# Name: the generator's flags, and the type of the queue.
WORKLOADS = {
    "pre-settled": ("-s 16", "classic"),
    "pre-settled, with ids": ("-s 256 -H", "classic"),
    "unsettled": ("-s 1024 -H -u -f 500", "classic"),
    "durable": ("-s 1024 -H -u -d", "classic"),
    "durable-quorum": ("-s 1024 -H -u -d", "quorum"),
    "Proton": ("", "classic"),
    "Proton, durable": ("-d", "classic"),
}


class Exchanger(MessagingHandler):
    """A real client, which is slower than either broker. It sends and receives at once."""

    def __init__(self, port, messages, durable):
        super().__init__(prefetch=200)
        self.port, self.durable = port, durable
        self.unsent = self.unread = messages

    def on_start(self, event):
        connection = event.container.connect(f"127.0.0.1:{self.port}", allowed_mechs="ANONYMOUS")
        event.container.create_sender(connection, "/queues/load")
        event.container.create_receiver(connection, "/queues/load")

    def on_sendable(self, event):
        while event.sender.credit and self.unsent:
            self.unsent -= 1
            event.sender.send(Message("x" * 256, id=self.unsent, durable=self.durable))

    def on_message(self, event):
        self.unread -= 1
        if self.unread == 0:
            event.connection.close()


def by_proton(port, flags, messages):
    started = time.perf_counter()
    Container(Exchanger(port, messages, "-d" in flags)).run()
    return {"per_second": messages / (time.perf_counter() - started)}


def run(load, broker, workload, messages):
    """Returns the messages a second, and the microseconds of CPU for each."""
    flags, queue_type = WORKLOADS[workload]
    with Amqp(broker.port) as client:
        client.do(declare("load", queue_type=queue_type))
        before = brokers.cpu_seconds(broker)
        figures = load(broker.port, f"-A /queues/load {flags}", messages)
        used = brokers.cpu_seconds(broker) - before
        if left := client.ready("load"):
            raise SystemExit(f"{left} messages are still in the queue")
        client.do(method("queue.delete", queue="load"))
    return figures["per_second"], 1e6 * used / messages


def compare(load, workload, ours, theirs):
    """Each run is sized from a warm-up."""
    sizes = [int(SECONDS * run(load, each, workload, WARM_UP)[0]) for each in (ours, theirs)]
    rounds = [
        (*run(load, ours, workload, sizes[0]), *run(load, theirs, workload, sizes[1]))
        for _ in range(RUNS)
    ]
    return rates.row(rounds)


def measure():
    yield rates.HEADINGS
    with generator("amqp1load") as load, RabbitMq() as rabbitmq, brokers.leveret() as leveret:
        for workload in WORKLOADS:
            client = by_proton if workload.startswith("Proton") else load
            yield workload, *compare(client, workload, leveret, rabbitmq)
