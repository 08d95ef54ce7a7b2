"""The destination header, to and from an exchange and a routing key."""

import re
from typing import Final

from leveret.core.base.message import Address, build_address
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes, to_text
from leveret.protocols.stomp.faults import Complaint, shown
from leveret.protocols.stomp.frames import Head

# The kinds, as RabbitMQ's errors name them.
QUEUE: Final = "queue"
AMQ_QUEUE: Final = "amqqueue"
EXCHANGE: Final = "exchange"
TOPIC: Final = "topic"
TEMP_QUEUE: Final = "temp_queue"
REPLY_QUEUE: Final = "reply_queue"
BOUND: Final = (TOPIC, EXCHANGE)  # A subscription to one of these binds a queue of its own.

TEMP_PREFIX: Final = b"/temp-queue/"
_REPLY_PREFIX: Final = b"/reply-queue/"
_KINDS: Final = {
    b"/temp-queue": TEMP_QUEUE,
    b"/exchange": EXCHANGE,
    b"/topic": TOPIC,
    b"/queue": QUEUE,
    b"/amq/queue": AMQ_QUEUE,
}
_REPLYABLE: Final = (b"/exchange", b"/topic", b"/queue", b"/amq/queue", _REPLY_PREFIX)
_UNSAFE: Final = re.compile(rb"[/%\x00-\x1f\x80-\xff]")
_AMQ_TOPIC: Final = "amq.topic"


class Target:
    """What a destination header names. For a queue, the key of its address is the queue's name."""

    def __init__(self, given: bytes, kind: str, address: Address) -> None:
        self.given = given
        self.kind = kind
        self.address = address


def target_of(head: Head, topic_exchange: str) -> Target:
    given, command = head.headers.get(b"destination"), shown(head.command)
    if given is None:
        detail = f"\"{command}\" must include a 'destination' header\n"
        raise Complaint("Missing destination", detail)
    if not given:
        raise Complaint("Invalid destination", "Destination cannot be blank")
    kind, exchange, key = _parse(given)
    if kind == TEMP_QUEUE:
        detail = f"'{shown(given)}' is not a valid destination for '{command}'\n"
        raise Complaint("Invalid destination", detail)
    exchange, key = exchange.replace(b"%2F", b"/"), key.replace(b"%2F", b"/")
    if max(len(exchange), len(key)) > SHORT_STRING_MAX:
        detail = f"'{shown(given)}' has a name of more than {SHORT_STRING_MAX} bytes\n"
        raise Complaint("Invalid destination", detail)
    # Declaring would drop a line break, and the message would then miss its queue.
    if kind == QUEUE and (key.find(b"\n") >= 0 or key.find(b"\r") >= 0):
        raise Complaint("Invalid destination", "The name of a queue cannot have a line break\n")
    name = to_text(exchange)
    address = build_address(topic_exchange if name == _AMQ_TOPIC else name, to_text(key))
    return Target(given, kind, address)


def _parse(given: bytes) -> tuple[str, bytes, bytes]:
    if given.find(b"/") < 0:
        return QUEUE, b"", given
    if given.startswith(_REPLY_PREFIX) and given != _REPLY_PREFIX:
        return REPLY_QUEUE, b"", given[len(_REPLY_PREFIX) :]
    for prefix, kind in _KINDS.items():
        if given == prefix or given.startswith(prefix + b"/"):
            rest = given[len(prefix) :]
            names = rest.split(b"/", 3)[1:]
            if not (names and names[0]) or len(names) > (2 if kind == EXCHANGE else 1):
                detail = f"'{shown(rest)}' is not a valid {kind} destination\n"
                raise Complaint("Invalid destination", detail)
            if kind == EXCHANGE:
                return kind, names[0], b"".join(names[1:])
            return kind, to_bytes(_AMQ_TOPIC) if kind == TOPIC else b"", names[0]
    kinds = to_text(b", ".join([*_KINDS, _REPLY_PREFIX]))
    detail = (
        f"'{shown(given)}' is not a valid destination.\nValid destination types are: {kinds}.\n"
    )
    raise Complaint("Unknown destination", detail)


def destination_of(address: Address) -> bytes:
    key = _quote(address.key)
    if not address.exchange:
        return b"/queue/" + key
    if address.exchange == _AMQ_TOPIC:
        return b"/topic/" + key
    return b"/exchange/" + _quote(address.exchange) + (b"/" + key if key else b"")


def _quote(name: str) -> bytes:
    return _UNSAFE.sub(_percent, to_bytes(name))


def _percent(match: re.Match[bytes]) -> bytes:
    return b"%%%02X" % match[0][0]


def reply_destination(reply_to: bytes) -> bytes:
    """Unless it is a destination already, it is the name of a queue."""
    return reply_to if reply_to.startswith(_REPLYABLE) else _REPLY_PREFIX + reply_to
