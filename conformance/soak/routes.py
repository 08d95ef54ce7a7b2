"""Where the counted messages go, and the ledger of each route."""

import itertools
from functools import partial

from conformance.bulk import Amqp, declare, method
from conformance.crash.keys import number_in
from conformance.crash.ledger import Ledger, require
from conformance.links import cases
from conformance.mqtt.client import Mqtt
from conformance.soak.entrances import INTO_QUEUES, INTO_STREAMS
from conformance.soak.exits import FROM_QUEUES, FROM_SESSIONS, KEPT_SESSION, StreamReader

# Senders rest while a route has this many under way, or the disks would follow the backlog.
MOST_UNDER_WAY = 50
KEPT_SHARE = 0.95
QUORUM = {"queue_type": "quorum", "delivery_limit": -1}
STREAM = {"queue_type": "stream", "max_length_bytes": 5_000_000}
STREAM |= {"stream_max_segment_size_bytes": 200_000}
NUMBERS = itertools.count()


class Route:
    """Messages enter the queue `name` at `source`, and leave `outlet` at `destination`."""

    def __init__(self, name, source, destination, **arguments):
        self.name, self.outlet, self.source, self.destination = name, name, source, destination
        self.entrances, self.exits = INTO_QUEUES, FROM_QUEUES
        self.ledger, self.repeated = Ledger(), []
        bind = method("queue.bind", queue=name, exchange="amq.topic", routing_key=name)
        _do(source, declare(name, **arguments), bind)
        _do(destination, declare(name, **arguments))

    def send_some(self, luck):
        ledger = self.ledger
        if self.source.is_up and len(ledger.confirmed) - len(ledger.released) < MOST_UNDER_WAY:
            numbers = list(itertools.islice(NUMBERS, luck.randint(1, 15)))
            ledger.sent.update(numbers)
            with self.source.despite_kills() as broker:
                for number in luck.choice(self.entrances)(broker, self.name, numbers):
                    ledger.confirmed.add(number)

    def take_some(self, luck):
        if self.destination.is_up:
            with self.destination.despite_kills() as broker:
                luck.choice(self.exits)(broker, self.outlet, partial(self._keeps, luck))

    def _keeps(self, luck, body):
        number = number_in(body)
        require([number] * (number not in self.ledger.sent), f"{self.name}: invented")
        if luck.random() > KEPT_SHARE:
            return False
        if number in self.ledger.released:
            self.repeated.append(number)
        self.ledger.released.add(number)
        return True

    def owed(self):
        return self.ledger.confirmed - self.ledger.released


def _do(site, *frames):
    with Amqp(site.broker.port) as client:
        client.do(*frames)


def _feed(site, queue, exchange, key):
    ends = {"src-uri": "amqp://", "src-queue": queue, "dest-uri": "amqp://"}
    ends |= {"dest-exchange": exchange, "dest-exchange-key": key, "reconnect-delay": 1}
    cases.put(site.broker, f"parameters/shovel/%2F/feed-{queue}", value=ends)


def routes_within(site):
    def route(kind, **arguments):
        return Route(f"{site.name}-{kind}", site, site, **arguments)

    dead = f"{site.name}-dead"
    expiring = route("ttl", message_ttl=50, dead_letter_exchange="", dead_letter_routing_key=dead)
    expiring.outlet = dead
    _do(site, declare(dead))

    stream = route("stream", **STREAM)
    stream.entrances, stream.exits = INTO_STREAMS, [StreamReader()]

    session = route("session")
    session.exits = FROM_SESSIONS
    with Mqtt(site.broker.mqtt_port, session.name, **KEPT_SESSION) as client:
        client.subscribe("session", 1)
    _feed(site, session.name, "amq.topic", "session")

    return [route("classic", max_priority=3), route("quorum", **QUORUM), expiring, stream, session]


def routes_between(source, destination):
    def route(link, **arguments):
        name = f"{link.__name__}-from-{source.name}"
        made = Route(name, source, destination, **arguments)
        link(name, source.broker, destination.broker)
        return made

    exchange = route(cases.federated_exchange)
    _feed(source, exchange.name, f"fed-{exchange.name}", exchange.name)
    return [
        exchange,
        route(cases.federated_queue),
        route(cases.pushing),
        route(cases.pulling, **QUORUM),
        route(cases.pushing_amqp1, **QUORUM),
        route(cases.pulling_amqp1),
    ]
