"""What a program gets through pika and through aio-pika, with and without TLS.

It has one connection, and publishes a new message for each that it receives and acks.
"""

import asyncio
import contextlib
import socket
import ssl
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import aio_pika
import pika
import trustme

from benchmarks import brokers, rates
from conformance.bulk import Amqp, method
from conformance.process import free_port
from conformance.rabbitmq import RabbitMq

SECONDS, RUNS = 1, 3
HOST, QUEUE, SIZE = "127.0.0.1", "load", 1024


class Workload(NamedTuple):
    in_flight: int
    delivery_mode: int

    @property
    def is_confirmed(self):
        return self.delivery_mode == aio_pika.DeliveryMode.PERSISTENT


WORKLOADS = {
    "100 in flight": Workload(100, 1),
    "1 in flight": Workload(1, 1),
    "1, persistent, confirmed": Workload(1, 2),
}


class Stopwatch:
    """Makes bodies that say when they were made, and times them when they come back."""

    def __init__(self, broker):
        self._broker, self._ages_ms = broker, []
        self._cpu_before, self._started = brokers.cpu_seconds(broker), time.perf_counter()

    def body(self):
        return str(time.perf_counter()).encode().ljust(SIZE)

    def note(self, body):
        self._ages_ms.append(1000 * (time.perf_counter() - float(body)))

    def is_over(self):
        return time.perf_counter() - self._started > SECONDS

    def figures(self):
        """The messages a second, the broker's µs of CPU for each, and the p50 and p99 in ms."""
        rate = len(self._ages_ms) / (time.perf_counter() - self._started)
        cpu = 1e6 * (brokers.cpu_seconds(self._broker) - self._cpu_before) / len(self._ages_ms)
        return rate, cpu, median(self._ages_ms), quantiles(self._ages_ms, n=100)[-1]


def by_pika(broker, port, context, workload):
    options = context and pika.SSLOptions(context, HOST)
    parameters = pika.ConnectionParameters(HOST, port, ssl_options=options)
    properties = pika.BasicProperties(delivery_mode=workload.delivery_mode)
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.queue_declare(QUEUE, durable=True)
        if workload.is_confirmed:
            channel.confirm_delivery()
        watch = Stopwatch(broker)
        for _ in range(workload.in_flight):
            channel.basic_publish("", QUEUE, watch.body(), properties)
        for delivery, _, body in channel.consume(QUEUE):
            watch.note(body)
            channel.basic_ack(delivery.delivery_tag)
            if watch.is_over():
                return watch.figures()
            channel.basic_publish("", QUEUE, watch.body(), properties)
    raise SystemExit("the broker cancelled the consumer")


def by_aio_pika(broker, port, context, workload):
    async def exchange(channel):
        async def publish():
            message = aio_pika.Message(watch.body(), delivery_mode=workload.delivery_mode)
            await channel.default_exchange.publish(message, QUEUE)

        queue = await channel.declare_queue(QUEUE, durable=True)
        watch = Stopwatch(broker)
        for _ in range(workload.in_flight):
            await publish()
        async with queue.iterator() as messages:
            async for message in messages:
                watch.note(message.body)
                await message.ack()
                if watch.is_over():
                    return watch.figures()
                await publish()
        raise SystemExit("the broker cancelled the consumer")

    async def connect():
        address = {"host": HOST, "port": port, "ssl": bool(context), "ssl_context": context}
        async with await aio_pika.connect(**address) as connection:
            return await exchange(
                await connection.channel(publisher_confirms=workload.is_confirmed)
            )

    return asyncio.run(connect())


CLIENTS = {"pika": by_pika, "aio-pika": by_aio_pika}


def run(client, broker, *how):
    figures = client(broker, *how)
    with Amqp(broker.port) as admin:
        admin.do(method("queue.delete", queue=QUEUE))
    return figures


def compare(client, workload, context, ports):
    """`ports` has one for each broker. The figures are medians, after a warm-up."""
    _, *rounds = [
        [run(client, broker, port, context, workload) for broker, port in ports.items()]
        for _ in range(1 + RUNS)
    ]
    latencies = [
        f"{median(each[2] for each in runs):.2f}, {median(each[3] for each in runs):.2f}"
        for runs in zip(*rounds, strict=True)
    ]
    return *rates.row([ours[:2] + theirs[:2] for ours, theirs in rounds]), *latencies


@contextlib.contextmanager
def _brokers_with_tls(authority):
    """Gives Leveret and RabbitMQ, each with its port for TLS."""
    our_port, their_port = free_port(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        pem, config = Path(folder, "server.pem"), Path(folder, "rabbitmq.conf")
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem)
        listener = f"ssl_options.certfile = {pem}\nssl_options.keyfile = {pem}\n"
        listener += f"listeners.ssl.1 = {HOST}:"
        config.write_text(f"{listener}{our_port}\n")
        with (
            brokers.leveret("--config", config) as leveret,
            RabbitMq(settings=f"{listener}{their_port}\n") as rabbitmq,
        ):
            brokers.await_client(lambda port: socket.create_connection((HOST, port)), their_port)
            yield {leveret: our_port, rabbitmq: their_port}


def measure():
    yield "Client", *rates.HEADINGS, "Leveret p50, p99 ms", "RabbitMQ p50, p99 ms"
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    with _brokers_with_tls(authority) as tls_ports:
        plain_ports = {broker: broker.port for broker in tls_ports}
        transports = {"": (None, plain_ports), ", TLS": (context, tls_ports)}
        for name, client in CLIENTS.items():
            for suffix, transport in transports.items():
                for title, workload in WORKLOADS.items():
                    yield name + suffix, title, *compare(client, workload, *transport)
