"""Passes a message that a queue gave up on to its dead-letter exchange, with its history."""

from datetime import UTC, datetime
from typing import Any, cast

from leveret.core.base.message import Message, build_address
from leveret.core.base.table import Table
from leveret.core.queues.queue import Queue

Death = dict[str, Any]


def deaths_of(message: Message) -> list[Death]:
    """One for each queue and reason, newest first."""
    if not message.dead_lettered:
        return []
    return cast("list[Death]", message.properties.headers().get("x-death"))


def dead_letter(queue: Queue, message: Message, reason: str) -> None:
    vhost, settings = queue.vhost, queue.settings
    name = settings.dead_letter_exchange
    exchange = None if name is None else vhost.exchanges.get(name)
    if exchange is None:
        return
    deaths = _with_death(message, queue, reason)
    old = message.address
    if settings.dead_letter_key is None:
        address = build_address(exchange.name, old.key, old.cc, old.bcc)
    else:
        address = build_address(exchange.name, settings.dead_letter_key)
    headers = _headers(message, deaths, queue.name, reason)
    dead = Message(
        address, message.properties.replace(headers=headers, expiration=None), message.body
    )
    dead.dead_lettered = True
    for destination in vhost.router.route(exchange, dead):
        if not _is_cycle(destination.name, deaths):
            vhost.router.forward(dead, destination)


def _with_death(message: Message, queue: Queue, reason: str) -> list[Death]:
    deaths = deaths_of(message)
    for index, death in enumerate(deaths):
        if death["queue"] == queue.name and death["reason"] == reason:
            death["count"] += 1
            return [deaths.pop(index), *deaths]
    address = message.address
    first: Death = {
        "count": 1,
        "reason": reason,
        "queue": queue.name,
        "time": datetime.fromtimestamp(queue.vhost.clock.now() // 1000, UTC),
        "exchange": address.exchange,
        "routing-keys": [address.key, *address.cc],
    }
    if message.properties.ttl >= 0:
        first["original-expiration"] = str(message.properties.ttl)
    return [first, *deaths]


def _headers(message: Message, deaths: list[Death], queue_name: str, reason: str) -> Table:
    headers = message.properties.headers()
    headers.set("x-death", deaths)
    for which in ["last"] if message.dead_lettered else ["first", "last"]:
        headers.set(f"x-{which}-death-exchange", message.address.exchange)
        headers.set(f"x-{which}-death-queue", queue_name)
        headers.set(f"x-{which}-death-reason", reason)
    return headers


def _is_cycle(queue_name: str, deaths: list[Death]) -> bool:
    """Whether it would return to a queue with no consumer having rejected it on the way round."""
    for death in deaths:
        if death["reason"] == "rejected":
            return False
        if death["queue"] == queue_name:
            return True
    return False
