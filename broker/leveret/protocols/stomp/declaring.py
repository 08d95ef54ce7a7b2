"""The queues that a client's frames declare, and the arguments that their headers stand for."""

import base64
import hashlib
import struct

from leveret.core.base.table import Table
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes, to_text
from leveret.core.log.ticket import Ticket
from leveret.core.queues.arguments import CONSUMER_ARGUMENTS, QUEUE_ARGUMENTS
from leveret.core.queues.queue import Queue
from leveret.core.session import Session
from leveret.protocols.stomp.destinations import EXCHANGE, QUEUE, Target
from leveret.protocols.stomp.faults import bad_value
from leveret.protocols.stomp.frames import Head, read_number

_NUMBERS = (
    b"x-expires", b"x-max-length", b"x-max-length-bytes", b"x-max-priority", b"x-message-ttl",
    b"x-stream-filter-size-bytes", b"x-stream-max-segment-size-bytes",
)  # fmt: skip
_TEXTS = (b"x-dead-letter-exchange", b"x-dead-letter-routing-key", b"x-max-age", b"x-queue-type")
_IDLE = {name.encode() for name in QUEUE_ARGUMENTS | CONSUMER_ARGUMENTS}.difference(
    _NUMBERS, _TEXTS
)
_PREFIX = "stomp-subscription-"
_LONG = -(2**63), 2**63 - 1


def is_durable(head: Head) -> bool:
    return head.flag(b"durable", False) or head.flag(b"persistent", False)


def declare(session: Session, target: Target, head: Head, name: str) -> tuple[Queue, Ticket | None]:
    """A /queue is durable, or else exclusive. Any other belongs to one subscription."""
    kind, arguments = target.kind, _queue_arguments(head)
    durable = kind == QUEUE
    for each in head.headers:
        if each in (b"durable", b"persistent"):  # The later holds.
            durable = head.flag(each, durable)
    exclusive = head.flag(b"exclusive", not durable if kind == QUEUE else kind == EXCHANGE)
    auto_delete = head.flag(b"auto-delete", kind != QUEUE or not durable)
    return session.declare_queue(name, durable, exclusive, auto_delete, arguments)


def _queue_arguments(head: Head) -> Table:
    arguments = Table()
    for name, value in head.headers.items():
        if name in _NUMBERS:
            arguments.set(to_text(name), read_number(name, value, *_LONG))
        elif name in _TEXTS:
            arguments.set(to_text(name), to_text(value.strip(b" ")))
    return arguments


def idle_headers(head: Head, taken: Table) -> list[str]:
    """Those that look like arguments, and that RabbitMQ ignores. `taken` are the consumer's."""
    return [to_text(name) for name in head.headers if name in _IDLE and to_text(name) not in taken]


def subscription_queue_name(session: Session, target: Target, head: Head) -> str:
    given = head.headers.get(b"x-queue-name")
    if given is not None:
        if len(given) > SHORT_STRING_MAX:
            raise bad_value(b"x-queue-name", given, f"at most {SHORT_STRING_MAX} bytes")
        return to_text(given)
    if not is_durable(head):
        return session.unused_name(_PREFIX)
    # RabbitMQ's name, from a pair in Erlang's encoding, so that an imported queue is found again.
    pair = [_erlang_string(each) for each in (to_bytes(target.address.key), head.headers[b"id"])]
    digest = hashlib.md5(b"\x83\x68\x02" + b"".join(pair), usedforsecurity=False).digest()
    return _PREFIX + base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def _erlang_string(text: bytes) -> bytes:
    return b"\x6b" + len(text).to_bytes(2, "big") + text if text else b"\x6a"


def consumer_arguments(head: Head) -> Table:
    arguments, headers = Table(), head.headers
    if (priority := headers.get(b"x-priority")) is not None:
        arguments.set("x-priority", read_number(b"x-priority", priority, *_LONG))
    if (values := headers.get(b"x-stream-filter")) is not None:
        arguments.set("x-stream-filter", to_text(values).split(","))
    if b"x-stream-match-unfiltered" in headers:
        arguments.set("x-stream-match-unfiltered", head.flag(b"x-stream-match-unfiltered", False))
    if (offset := headers.get(b"x-stream-offset")) is not None:
        kind, _, number = offset.partition(b"=")
        if kind == b"offset":
            arguments.set("x-stream-offset", read_number(b"x-stream-offset", number, *_LONG))
        elif kind == b"timestamp":
            seconds = read_number(b"x-stream-offset", number, 0, _LONG[1])
            arguments.fields["x-stream-offset"] = struct.pack(">cQ", b"T", seconds)
        elif offset in (b"first", b"last", b"next"):
            arguments.set("x-stream-offset", to_text(offset))
    return arguments
