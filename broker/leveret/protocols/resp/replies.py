"""What a command can answer, and how that is written."""

from collections.abc import Sequence
from typing import Final

from leveret.core.base.errors import AccessRefused, PublishersBlocked
from leveret.core.base.text import to_bytes, to_text
from leveret.protocols.resp.numbers import show_double

# The lines for small numbers are made once.
_READY_MADE: Final = 256
_INTEGERS: Final = [b":%d\r\n" % number for number in range(_READY_MADE)]
_BULK_HEADS: Final = [b"$%d\r\n" % size for size in range(_READY_MADE)]
_ARRAY_HEADS: Final = [b"*%d\r\n" % count for count in range(_READY_MADE)]


class ReplyError(Exception):
    """Its text starts with Redis's code for it."""


class Raw:
    """Encoded already, and the same in both versions of the protocol."""

    def __init__(self, data: bytes) -> None:
        self.data = data


class Notice(Raw):
    """It counts as a message, and so is sent even while replies are off."""


class Encoded:
    """An array whose items are encoded already, in any number of parts."""

    def __init__(self, count: int, parts: list[bytes]) -> None:
        self.count = count
        self.parts = parts


class Varying:
    def __init__(self, resp2: object, resp3: object) -> None:
        self.resp2 = resp2
        self.resp3 = resp3


class Pairs:
    """A map, in which a key may come twice."""

    def __init__(self, pairs: Sequence[tuple[object, object]]) -> None:
        self.pairs = pairs


class Unordered:
    """A set."""

    def __init__(self, items: Sequence[object]) -> None:
        self.items = items


class Twosomes:
    """Members with their scores or values: one array in RESP2, and an array of pairs in RESP3."""

    def __init__(self, pairs: Sequence[tuple[object, object]]) -> None:
        self.pairs = pairs


OK: Final = Raw(b"+OK\r\n")
NOTHING: Final = Raw(b"")  # The command has answered by itself, or will.
NULL: Final = Varying(None, None)  # For where None means that there is no reply yet.
NULL_ARRAY: Final = Varying(Raw(b"*-1\r\n"), None)


def error(text: str) -> ReplyError:
    return ReplyError(f"ERR {text}")


def syntax_error() -> ReplyError:
    return error("syntax error")


def wrong_type() -> ReplyError:
    return ReplyError("WRONGTYPE Operation against a key holding the wrong kind of value")


def as_reply(failure: Exception) -> ReplyError:
    if isinstance(failure, ReplyError):
        return failure
    if isinstance(failure, PublishersBlocked):
        return ReplyError(f"OOM command not allowed while the broker is blocked: {failure}")
    return ReplyError(f"{'NOPERM' if isinstance(failure, AccessRefused) else 'ERR'} {failure}")


def misused_subcommand(words: list[bytes]) -> ReplyError:
    return error(
        f"unknown subcommand or wrong number of arguments for '{shown(words[1])}'. "
        f"Try {shown(words[0]).upper()} HELP."
    )


def wrong_arity(name: str) -> ReplyError:
    return error(f"wrong number of arguments for '{name}' command")


def shown(value: bytes) -> str:
    return to_text(value[:128])


def verbatim(text: str) -> Varying:
    data = to_bytes(text)
    return Varying(data, Raw(b"=%d\r\ntxt:%b\r\n" % (len(data) + 4, data)))


def _bulk_head(size: int) -> bytes:
    return _BULK_HEADS[size] if size < _READY_MADE else b"$%d\r\n" % size


def _with_bulk_strings(head: bytes, items: list[bytes]) -> bytes:
    parts = [head]
    for item in items:
        parts.append(_bulk_head(len(item)))
        parts.append(item)
        parts.append(b"\r\n")
    return b"".join(parts)


def bulk_strings(items: list[bytes]) -> bytes:
    return _with_bulk_strings(b"", items)


def bulk_array(items: list[bytes]) -> bytes:
    if len(items) == 2:  # Many a stream's entry has one field, and this spares it the join.
        field, value = items[0], items[1]
        field_head, value_head = _bulk_head(len(field)), _bulk_head(len(value))
        return b"*2\r\n%b%b\r\n%b%b\r\n" % (field_head, field, value_head, value)
    return _with_bulk_strings(_array_head(len(items)), items)


def _array_head(count: int) -> bytes:
    return _ARRAY_HEADS[count] if count < _READY_MADE else b"*%d\r\n" % count


def encode(value: object, resp3: bool) -> bytes:
    if isinstance(value, int):
        return _INTEGERS[value] if 0 <= value < _READY_MADE else b":%d\r\n" % value
    if isinstance(value, bytes):
        return b"%b%b\r\n" % (_bulk_head(len(value)), value)
    if isinstance(value, Raw):
        return value.data
    if value is None:
        return b"_\r\n" if resp3 else b"$-1\r\n"
    if isinstance(value, float):
        return b",%b\r\n" % show_double(value) if resp3 else encode(show_double(value), False)
    if isinstance(value, str):
        return encode(to_bytes(value), resp3)
    if isinstance(value, ReplyError):
        # A line break in a client's own text would start another reply.
        return b"-%b\r\n" % to_bytes(str(value)).replace(b"\r", b" ").replace(b"\n", b" ")
    if not is_compound(value):
        raise TypeError(f"{type(value).__name__} has no RESP form")
    parts: list[bytes] = []
    encode_into(parts, value, resp3)
    return b"".join(parts)


def is_compound(value: object) -> bool:
    return isinstance(value, (list, Encoded, Varying, dict, Pairs, Unordered, Twosomes))


def encode_into(parts: list[bytes], value: object, resp3: bool) -> None:
    """However deep a large reply is nested, it is not copied."""
    if isinstance(value, list):
        parts.append(_array_head(len(value)))
        for item in value:
            encode_into(parts, item, resp3)
    elif isinstance(value, Encoded):
        parts.append(_array_head(value.count))
        parts += value.parts
    elif isinstance(value, Varying):
        encode_into(parts, value.resp3 if resp3 else value.resp2, resp3)
    elif isinstance(value, Pairs):
        count = len(value.pairs)
        parts.append(b"%%%d\r\n" % count if resp3 else b"*%d\r\n" % (2 * count))
        for name, item in value.pairs:
            encode_into(parts, name, resp3)
            encode_into(parts, item, resp3)
    elif isinstance(value, Unordered):
        parts.append(b"%b%d\r\n" % (b"~" if resp3 else b"*", len(value.items)))
        for item in value.items:
            encode_into(parts, item, resp3)
    elif isinstance(value, Twosomes):
        pairs = value.pairs
        encode_into(parts, [list(pair) for pair in pairs] if resp3 else Pairs(pairs), resp3)
    elif isinstance(value, dict):
        encode_into(parts, Pairs(list(value.items())), resp3)
    else:
        parts.append(encode(value, resp3))


def encode_push(items: list[object], resp3: bool) -> bytes:
    data = encode(items, resp3)
    return b">" + data[1:] if resp3 else data
