"""Another client's longest round trip while the broker does something big."""

import time

from benchmarks import brokers
from conformance.bulk import Amqp, Bystander, declare, message, method
from conformance.process import api

MESSAGES, QUEUES = 1_000_000, 10_000


def _fill(client, **arguments):
    client.do(declare("q", **arguments), declare("dead"))
    for _ in range(10):
        client.do(message("q", bytes(100), delivery_mode=2) * (MESSAGES // 10))
    client.do(declare("stored"))


def purge(broker, client):
    _fill(client)
    yield f"Purging {MESSAGES:,} messages"
    client.do(method("queue.purge", queue="q"))
    time.sleep(4)  # Space is given back a little later.


def expiry(broker, client):
    _fill(client, message_ttl=3_600_000, dead_letter_exchange="", dead_letter_routing_key="dead")
    yield f"Expiring {MESSAGES:,} messages into a dead-letter queue"
    api(broker, "test/advance", b'{"seconds": 7200}')
    assert client.ready("dead") == MESSAGES


def listing(broker, client):
    client.do(*(declare(f"queue-{number}") for number in range(QUEUES)))
    yield f"Listing {QUEUES:,} queues, and exporting their definitions"
    for path in ("queues", "overview", "definitions"):
        api(broker, path)


def measure():
    yield "Meanwhile", "Longest round trip, ms"
    for case in (purge, expiry, listing):
        with brokers.leveret("--test-controls") as broker, Amqp(broker.port) as client:
            steps = case(broker, client)
            name = next(steps)
            with Bystander(broker.port) as bystander:
                next(steps, None)
        yield name, f"{bystander.longest * 1000:.0f}"
