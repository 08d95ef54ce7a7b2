"""Imports a backlog from RabbitMQ under live traffic, with kills, and checks every message."""

import argparse
import contextlib
import json
import multiprocessing
import random
import signal
import subprocess
import sys
import tempfile
import time

import pika

from conformance.bulk import Amqp, declare, message, method
from conformance.process import BrokerProcess, api
from conformance.rabbitmq import RabbitMq

EXCHANGE = "traffic"
KINDS = [{}] * 7 + [{"queue_type": "quorum"}] * 2 + [{"max_priority": 3}]
VICTIMS = ("the command", "Leveret", "the command", "Leveret", "RabbitMQ")
STALL_SECONDS = 120


def body(queue, number):
    return f"{queue} {number} ".encode().ljust(100, b".")


def frames(queue, numbers):
    return b"".join(
        message(f"to.{queue}", body(queue, n), EXCHANGE, delivery_mode=2) for n in numbers
    )


def publish(client, data):
    """In a transaction, so that one answer covers them all."""
    client.until(method("tx.commit-ok"), sending=data + method("tx.commit"))


def fill(port, count, each):
    """Returns the names of the queues."""
    declarations = {f"q{n}": declare(f"q{n}", **KINDS[n % len(KINDS)]) for n in range(count - 2)}
    declarations["stream"] = declare("stream", queue_type="stream")
    declarations["brief"] = method("queue.declare", queue="brief", durable=True, auto_delete=True)
    with Amqp(port) as client:
        client.do(method("exchange.declare", exchange=EXCHANGE, type="direct", durable=True))
        client.do(method("tx.select"))
        for queue, declaration in declarations.items():
            binding = method(
                "queue.bind", queue=queue, exchange=EXCHANGE, routing_key=f"to.{queue}"
            )
            client.do(declaration, binding)
            publish(client, frames(queue, range(each)))
    return list(declarations)


def keep_publishing(port, queues, sent, is_over):
    """One message to each queue at a time. What may not have arrived is sent again."""
    while not is_over.is_set():
        with contextlib.suppress(OSError), Amqp(port) as client:
            client.do(method("tx.select"))
            while not is_over.wait(0.1):
                publish(client, b"".join(frames(queue, [sent.value]) for queue in queues))
                sent.value += 1
            return
        time.sleep(0.2)


class Switch:
    def __init__(self, rabbitmq, folder):
        self.rabbitmq, self.folder = rabbitmq, folder
        self.leveret = BrokerProcess("--data-dir", folder)
        self.command = self._start_command()

    def _start_command(self):
        words = [
            self.rabbitmq.http_url,
            "--amqp-port",
            str(self.rabbitmq.port),
            "--follow",
            "--yes",
        ]
        command = [sys.executable, "-m", "leveret", "import", *words, "--data-dir", self.folder]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def kill(self, victim):
        print(f"killing {victim}, with {self.arrived():,} messages in Leveret", flush=True)
        if victim == "Leveret":
            self.leveret.kill()
            self.leveret = BrokerProcess("--data-dir", self.folder)
        elif victim == "RabbitMQ":
            self.rabbitmq.kill()
            self.rabbitmq.start()
        else:
            self.command.kill()
            self.command.communicate()
            self.command = self._start_command()

    def arrived(self):
        return json.loads(api(self.leveret, "overview"))["queue_totals"].get("messages", 0)

    def await_arrival_of(self, count):
        deadline = time.monotonic() + STALL_SECONDS
        while self.arrived() < count:
            assert self.command.poll() is None, self.command.communicate()[0]
            assert time.monotonic() < deadline, f"stuck at {self.arrived():,} of {count:,}"
            time.sleep(0.1)

    def await_quiet(self):
        before = -1
        while before != (before := self.arrived()):
            time.sleep(3)

    def finish(self):
        self.command.send_signal(signal.SIGINT)
        output = self.command.communicate()[0]
        assert self.command.returncode == 0, output
        print(output.splitlines()[-1])

    def close(self):
        self.command.kill()
        self.command.wait()
        self.leveret.stop()


def check(broker, queue, total):
    """Returns how many came twice."""
    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        channel, expected = connection.channel(), 0
        count = channel.queue_declare(queue, passive=True).method.message_count
        channel.basic_qos(prefetch_count=1000)
        arguments = {"x-stream-offset": "first"} if queue == "stream" else None
        deliveries = channel.consume(queue, arguments=arguments, inactivity_timeout=30)
        for index, (delivery, _, found) in zip(range(count), deliveries, strict=False):
            number = int(found.split()[1])
            assert number <= expected, f"{queue}: {number} comes before {expected}"
            assert (delivery.exchange, delivery.routing_key) == (EXCHANGE, f"to.{queue}")
            assert found == body(queue, number)
            expected += number == expected
            if index % 500 == 0:
                channel.basic_ack(delivery.delivery_tag, multiple=True)
    assert expected >= total, f"{queue} ends after {expected} messages of {total}"
    return count - expected


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--queues", type=int, default=100)
    parser.add_argument("--kills", type=int, default=15)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    luck, each = random.Random(options.seed), options.messages // options.queues
    sent, is_over = multiprocessing.Value("q", each), multiprocessing.Event()
    with RabbitMq() as rabbitmq, tempfile.TemporaryDirectory() as folder:
        queues = fill(rabbitmq.port, options.queues, each)
        arguments = rabbitmq.port, queues, sent, is_over
        publisher = multiprocessing.Process(target=keep_publishing, args=arguments, daemon=True)
        publisher.start()
        started = time.monotonic()
        with contextlib.closing(Switch(rabbitmq, folder)) as switch:
            marks = sorted(luck.randrange(options.messages) for _ in range(options.kills))
            for index, mark in enumerate(marks):
                switch.await_arrival_of(max(mark, switch.arrived() + 1))
                switch.kill(VICTIMS[index % len(VICTIMS)])
            switch.await_arrival_of(sent.value * len(queues))
            print(f"caught up after {time.monotonic() - started:.0f} s")
            is_over.set()
            publisher.join()
            switch.await_arrival_of(sent.value * len(queues))
            switch.await_quiet()
            switch.finish()
            twice = sum(check(switch.leveret, queue, sent.value) for queue in queues)
    print(f"{sent.value * len(queues):,} messages are complete and in order; {twice:,} came twice")


if __name__ == "__main__":
    main()
