"""Names are text inside the broker and bytes outside. Any bytes survive the round trip."""

import secrets
from typing import Final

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


def long_string(data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + data


def read_long(data: bytes, at: int) -> int:
    # Compiled, four index operations beat one call into struct.
    return data[at] << 24 | data[at + 1] << 16 | data[at + 2] << 8 | data[at + 3]


def unique_name(prefix: str) -> str:
    return prefix + secrets.token_urlsafe(16)
