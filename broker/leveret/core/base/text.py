"""Names are text inside the broker and bytes outside. Any bytes survive the round trip."""

import secrets
from typing import Final

from mypy_extensions import i64

SHORT_STRING_MAX: Final = 255


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def short_string(text: str) -> bytes:
    data = to_bytes(text)
    if len(data) > SHORT_STRING_MAX:
        raise ValueError(f"'{text[:32]}...' is longer than {SHORT_STRING_MAX} bytes")
    return len(data).to_bytes(1, "big") + data


def split_short_strings(data: bytes) -> list[str]:
    found: list[str] = []
    at = 0
    while at < len(data):
        start, at = at + 1, at + 1 + data[at]
        found.append(to_text(data[start:at]))
    return found


def long_string(data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + data


def read_long(data: bytes, at: int) -> int:
    # Compiled, four index operations on machine integers beat one call into struct.
    start: i64 = at
    first: i64 = data[start]
    second: i64 = data[start + 1]
    third: i64 = data[start + 2]
    fourth: i64 = data[start + 3]
    return first << 24 | second << 16 | third << 8 | fourth


def counted(count: int, noun: str = "message") -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def unique_name(prefix: str) -> str:
    return prefix + secrets.token_urlsafe(16)
