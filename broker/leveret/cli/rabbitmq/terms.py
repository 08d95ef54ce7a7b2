"""Values as RabbitMQ's tools print them, which is often as Erlang's terms."""

import json
import struct
from ipaddress import ip_address
from typing import Any, NamedTuple

from leveret.cli.output import printable

_TYPE_NAMES = {
    bool: "bool", dict: "table", float: "double", list: "array", str: "longstr", type(None): "void"
}  # fmt: skip


class Term(NamedTuple):
    """A value that has one form in a table and another in JSON."""

    text: str
    as_json: object


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def document(value: object) -> str:
    """Policies and parameters are JSON in a string, under any formatter."""
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def cell(value: object) -> str:
    if isinstance(value, Term):
        return printable(value.text)
    if isinstance(value, list):
        return f"[{', '.join(map(cell, value))}]"
    return "" if value is None else printable(value)


def for_json(value: object) -> object:
    return value.as_json if isinstance(value, Term) else "" if value is None else value


def address(text: str) -> Term:
    packed = ip_address(text).packed
    return Term(text, list(packed) if len(packed) == 4 else struct.unpack(">8H", packed))


def field_table(fields: dict[str, Any]) -> Term:
    return Term(_literal(fields), _typed(fields))


def pairs(values: dict[str, Any]) -> Term:
    ordered = sorted(values.items())
    text = ", ".join(f'{{<<"{key}">>, {cell(value)}}}' for key, value in ordered)
    return Term(f"[{text}]", ordered)


def _literal(value: object) -> str:
    if isinstance(value, dict):
        items = [f"{{{_literal(key)},{_literal(each)}}}" for key, each in value.items()]
        return f"[{','.join(items)}]"
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    return "undefined" if value is None else json.dumps(value, ensure_ascii=False)


def _typed(fields: dict[str, Any]) -> list[object]:
    """The API does not tell an integer's width, so each is called long."""
    return [
        [key, _TYPE_NAMES.get(type(each), "long"), _typed(each) if isinstance(each, dict) else each]
        for key, each in fields.items()
    ]
