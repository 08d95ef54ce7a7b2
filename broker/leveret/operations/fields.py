"""Reads a JSON object as people and tools write it: booleans and numbers may come as strings."""

import json
from collections.abc import Collection
from typing import Any

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes
from leveret.core.queues import arguments


def checked_name(value: object, what: str) -> str:
    if wanted := arguments.name(_encodable(value, what)):
        raise PreconditionFailed(f"{what} must be {wanted}")
    return str(value)


def _encodable(value: object, what: str) -> object:
    try:
        if isinstance(value, str):
            to_bytes(value)
    except UnicodeError:
        raise PreconditionFailed(f"{what} is not valid Unicode") from None
    return value


def describe_fault(error: Exception) -> str:
    """Why `json.loads` failed."""
    if isinstance(error, json.JSONDecodeError) and (
        not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated")
    ):
        return f"it is cut off at line {error.lineno}" if error.doc.strip() else "it is empty"
    return str(error)


class Fields:
    """A field with no default is required. Raises PreconditionFailed, naming the field."""

    def __init__(self, values: object) -> None:
        if not isinstance(values, dict):
            raise PreconditionFailed(f"expected a JSON object, got {values!r:.40}")
        self.values: dict[str, Any] = values

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def only(self, *known: str) -> "Fields":
        for key in self.values:
            if key not in known and key in self:
                raise PreconditionFailed(f"'{key:.40}' is none of {', '.join(known)}")
        return self

    def get(self, key: str, default: object = None) -> Any:
        if key not in self and default is None:
            raise PreconditionFailed(f"'{key}' is missing")
        return self.values[key] if key in self else default

    def text(self, key: str, default: str | None = None) -> str:
        value = _encodable(self.get(key, default), f"'{key}'")
        if not isinstance(value, str):
            raise PreconditionFailed(f"'{key}' must be a string")
        return value

    def name(self, key: str, default: str | None = None) -> str:
        return checked_name(self.get(key, default), f"'{key}'")

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        value = self.text(key, default).strip().lower()
        if value not in choices:
            raise PreconditionFailed(f"'{key}' must be one of {', '.join(choices)}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        text = str(self.get(key, default)).strip().lower()
        if text not in ("true", "false"):
            raise self._wrong(key, "true or false")
        return text == "true"

    def integer(self, key: str, default: int | None = None, lowest: int = -(2**63)) -> int:
        try:
            number = int(str(self.get(key, default)))
        except ValueError:
            raise self._wrong(key, "an integer") from None
        if not lowest <= number < 2**63:
            raise self._wrong(key, f"from {lowest} to {2**63 - 1}")
        return number

    def number(self, key: str, default: float | None = None) -> float:
        try:
            return float(str(self.get(key, default)))
        except ValueError:
            raise self._wrong(key, "a number") from None

    def words(self, key: str, default: list[str]) -> list[str]:
        """A list of strings, or one string with commas."""
        value = self.get(key, default)
        items = value.split(",") if isinstance(value, str) else value
        if not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
            raise self._wrong(key, "a list of strings")
        return [item.strip() for item in items if item.strip()]

    def mapping(self, key: str) -> dict[str, Any]:
        value = self.get(key, {}) or {}  # Erlang writes an empty object as [].
        if not isinstance(value, dict):
            raise self._wrong(key, "an object")
        return value

    def table(self, key: str) -> Table:
        try:
            return Table.decode(Table.of(self.mapping(key)).encode())
        except (ValueError, RecursionError) as error:
            raise PreconditionFailed(f"'{key}' cannot be a field table: {error}") from None

    def _wrong(self, key: str, wanted: str) -> PreconditionFailed:
        return PreconditionFailed(f"'{key}' must be {wanted}, not {self.values.get(key)!r:.40}")
