"""The kinds of value in a configuration file. Each raises ValueError, saying what it expected."""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from leveret.config.model import Endpoint
from leveret.core.base.errors import BrokerError
from leveret.core.base.patterns import checked_pattern
from leveret.core.base.tuning import UNLIMITED

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_UNITS |= {f"{unit}ib": size for unit, size in _UNITS.items() if unit}
_UNITS |= {f"{unit}i": _UNITS[unit] for unit in "kmgtp"}
_UNITS |= {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, "pb": 10**15}
_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)(ms|[smhdw])")


def integer(lowest: int, highest: int = UNLIMITED) -> Callable[[str], int]:
    def read(text: str) -> int:
        if text.lower() in ("infinity", "undefined", "false") and highest == UNLIMITED:
            return highest
        if not (re.fullmatch(r"[0-9]{1,18}", text) and lowest <= int(text) <= highest):
            raise ValueError(f"a whole number from {lowest} to {highest}")
        return int(text)

    return read


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return read


def boolean(text: str) -> bool:
    return one_of("true", "false", "on", "off")(text) in ("true", "on")


def size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,9})?)\s*([a-z]*)", text.lower())
    if not match or match[2] not in _UNITS:
        raise ValueError("a size such as 512MiB or 1GB")
    return int(float(match[1]) * _UNITS[match[2]])


def byte_count(text: str) -> int:
    """Unlike in the keys for memory and disk, here a KB has 1,024 bytes."""
    return size(re.sub(r"(?i)([kmg])b$", r"\1", text))


def duration(text: str) -> int:
    """Milliseconds."""
    if not text or _DURATION.sub("", text.lower()):
        raise ValueError("a duration such as 500ms, 30s or 1h30m")
    parts = _DURATION.findall(text.lower())
    return int(sum(float(number) * _MILLISECONDS[unit] for number, unit in parts))


def path(text: str) -> Path:
    if not text or "\0" in text:
        raise ValueError("a path")
    return Path(text)


def url_path(text: str) -> str:
    if not re.fullmatch(r"[\w/.~@:-]*", text, re.ASCII):
        raise ValueError("a path such as /rabbitmq")
    return f"/{text.strip('/')}".rstrip("/")


def web_scheme(url: str) -> str:
    """Empty unless it is http or https. It does not raise, since an error would quote the URL."""
    try:
        parts = urlsplit(url)
        return parts.scheme if parts.hostname and parts.scheme in ("http", "https") else ""
    except ValueError:
        return ""


def share(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?|\.[0-9]+", text):
        raise ValueError("a number such as 0.6")
    return float(text)


port = integer(0, 65535)


def endpoint(text: str) -> Endpoint:
    host, _, number = text.rpartition(":")
    return Endpoint(port(number), host.strip("[]") or None)


def pattern(text: str) -> str:
    try:
        return checked_pattern(text)
    except BrokerError:
        raise ValueError("a regular expression") from None
