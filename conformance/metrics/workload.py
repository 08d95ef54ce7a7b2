"""What one client does, so that every counter has something to count."""

import contextlib
from collections.abc import Callable

import pika
from pika.adapters.blocking_connection import BlockingChannel

QUORUM = {"x-queue-type": "quorum"}
TO_DEAD = {"x-dead-letter-exchange": "dlx"}
STRATEGIES = {
    "classic-disabled": {},
    "classic-lost": {"x-dead-letter-exchange": "missing"},
    "classic-once": TO_DEAD,
    "quorum-disabled": QUORUM,
    "quorum-once": QUORUM | TO_DEAD,
    "quorum-sure": QUORUM
    | TO_DEAD
    | {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"},
}


def run(port: int, pause: Callable[[], None]) -> pika.BlockingConnection:
    """Returns its connection, still open. `pause` lets a moment pass on the broker."""
    wrong = pika.PlainCredentials("guest", "wrong")
    with contextlib.suppress(pika.exceptions.AMQPConnectionError):
        pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", port, credentials=wrong))
    connection = pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", port, heartbeat=0))
    channel = connection.channel()
    channel.confirm_delivery()
    for step in (_route, _take, _die, _stream):
        step(channel)
    _leave_open(connection.channel(), channel)
    _come_and_go(connection.channel())
    pause()
    channel.queue_declare("dead", passive=True)
    return connection


def _declare(channel: BlockingChannel, name: str, arguments: dict, messages: int = 0) -> None:
    channel.queue_declare(name, durable=True, arguments=arguments)
    for number in range(messages):
        stamped = pika.BasicProperties(delivery_mode=2, timestamp=1_700_000_000 + number)
        channel.basic_publish("", name, b"x" * 150, stamped)


def _receive(channel: BlockingChannel, queue: str, count: int, **options) -> list[int]:
    tags = []
    channel.basic_consume(queue, lambda _, got, *__: tags.append(got.delivery_tag), **options)
    while len(tags) < count:
        channel.connection.process_data_events(0.1)
    return tags


def _route(channel: BlockingChannel) -> None:
    channel.exchange_declare("front", "direct")
    channel.exchange_declare("back", "fanout")
    channel.exchange_declare("inner", "fanout", internal=True)
    channel.exchange_bind("back", "front", "on")
    for name in ("left", "right"):
        _declare(channel, name, {})
        channel.queue_bind(name, "back")
    for key in ("on", "on", "on", "off", "off"):
        channel.basic_publish("front", key, b"routed")
    with contextlib.suppress(pika.exceptions.UnroutableError):
        channel.basic_publish("front", "off", b"returned", mandatory=True)
    channel.basic_publish("back", "", b"direct")


def _take(channel: BlockingChannel) -> None:
    for name, arguments in (("classic", {}), ("quorum", QUORUM)):
        _declare(channel, name, arguments)
        channel.basic_get(name)
        _declare(channel, name, arguments, 9)
        channel.basic_get(name, auto_ack=True)
        channel.basic_reject(channel.basic_get(name)[0].delivery_tag, requeue=True)
        channel.basic_ack(channel.basic_get(name)[0].delivery_tag)
        for tag in _receive(channel, name, 7)[:4]:
            channel.basic_ack(tag)
        _declare(channel, f"{name}-auto", arguments, 2)
        _receive(channel, f"{name}-auto", 2, auto_ack=True)
        _declare(channel, f"{name}-waiting", arguments, 3)


def _die(channel: BlockingChannel) -> None:
    channel.exchange_declare("dlx", "fanout")
    _declare(channel, "dead", {})
    channel.queue_bind("dead", "dlx")
    for name, arguments in STRATEGIES.items():
        _declare(channel, f"{name}-expired", arguments | {"x-message-ttl": 1}, 2)
        _declare(channel, f"{name}-maxlen", arguments | {"x-max-length": 1}, 2)
        _declare(channel, f"{name}-rejected", arguments, 1)
        channel.basic_reject(channel.basic_get(f"{name}-rejected")[0].delivery_tag, requeue=False)
        if name.startswith("quorum"):
            _declare(channel, f"{name}-limit", arguments | {"x-delivery-limit": 0}, 1)
            channel.basic_reject(channel.basic_get(f"{name}-limit")[0].delivery_tag, requeue=True)
    for overflow in ("reject-publish", "reject-publish-dlx"):
        with contextlib.suppress(pika.exceptions.NackError):
            _declare(channel, overflow, TO_DEAD | {"x-max-length": 1, "x-overflow": overflow}, 2)


def _stream(channel: BlockingChannel) -> None:
    _declare(channel, "stream", {"x-queue-type": "stream"}, 5)
    channel.basic_qos(prefetch_count=10)
    channel.basic_ack(_receive(channel, "stream", 5, arguments={"x-stream-offset": "first"})[0])


def _leave_open(channel: BlockingChannel, publisher: BlockingChannel) -> None:
    _declare(publisher, "uncommitted", {}, 2)
    channel.tx_select()
    channel.basic_publish("amq.direct", "", b"committed")
    channel.tx_commit()
    channel.basic_ack(channel.basic_get("uncommitted")[0].delivery_tag)
    channel.basic_publish("", "uncommitted", b"not yet")
    channel.queue_declare("uncommitted", passive=True)


def _come_and_go(channel: BlockingChannel) -> None:
    channel.confirm_delivery()
    _declare(channel, "brief", {}, 2)
    channel.basic_get("brief", auto_ack=True)
    channel.queue_delete("brief")
    channel.close()
