"""What a command can answer, and how that is written."""

from collections.abc import Sequence
from typing import Final

from leveret.core.base.text import to_bytes, to_text


class ReplyError(Exception):
    """Its text starts with Redis's code for it."""


class Raw:
    """Encoded already, and the same in both versions of the protocol."""

    def __init__(self, data: bytes) -> None:
        self.data = data


class Varying:
    def __init__(self, resp2: object, resp3: object) -> None:
        self.resp2 = resp2
        self.resp3 = resp3


class Pairs:
    """A map, in which a key may come twice."""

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


def misused_subcommand(words: list[bytes]) -> ReplyError:
    return error(
        f"unknown subcommand or wrong number of arguments for '{shown(words[1])}'. "
        f"Try {shown(words[0]).upper()} HELP."
    )


def shown(value: bytes) -> str:
    return to_text(value[:128])


def verbatim(text: str) -> Varying:
    data = to_bytes(text)
    return Varying(data, Raw(b"=%d\r\ntxt:%b\r\n" % (len(data) + 4, data)))


def bulk_array(items: list[bytes]) -> bytes:
    parts = [b"*%d\r\n" % len(items)]
    for item in items:
        parts.append(b"$%d\r\n%b\r\n" % (len(item), item))
    return b"".join(parts)


def encode(value: object, resp3: bool) -> bytes:
    if isinstance(value, int):
        return b":%d\r\n" % value
    if isinstance(value, bytes):
        return b"$%d\r\n%b\r\n" % (len(value), value)
    if isinstance(value, Raw):
        return value.data
    if value is None:
        return b"_\r\n" if resp3 else b"$-1\r\n"
    if isinstance(value, list):
        return b"*%d\r\n" % len(value) + b"".join([encode(item, resp3) for item in value])
    if isinstance(value, Varying):
        return encode(value.resp3 if resp3 else value.resp2, resp3)
    if isinstance(value, str):
        return encode(to_bytes(value), resp3)
    if isinstance(value, dict):
        return encode(Pairs(list(value.items())), resp3)
    if isinstance(value, Pairs):
        head = b"%%%d\r\n" % len(value.pairs) if resp3 else b"*%d\r\n" % (2 * len(value.pairs))
        return head + b"".join([encode(item, resp3) for pair in value.pairs for item in pair])
    if isinstance(value, ReplyError):
        # A line break in a client's own text would start another reply.
        return b"-%b\r\n" % to_bytes(str(value)).replace(b"\r", b" ").replace(b"\n", b" ")
    raise TypeError(f"{type(value).__name__} has no RESP form")


def encode_push(items: list[object], resp3: bool) -> bytes:
    data = encode(items, resp3)
    return b">" + data[1:] if resp3 else data
