"""JSON for the values that a field table may hold, as RabbitMQ spells them."""

import base64
import json
import math
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

from leveret.core.base.table import Table

# Gives what stands for a value that JSON does not have.
Spelling = Callable[[object], object]


def _plain(value: object) -> object:
    if isinstance(value, Table):
        return value.to_dict()
    if isinstance(value, float):
        return str(value)
    if isinstance(value, datetime):
        return int(value.timestamp())
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return f"Not UTF-8, base64 is: {base64.b64encode(value).decode()}"
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _finite(value: object, spell: Spelling) -> object:
    if isinstance(value, dict | Table):
        items = value.to_dict() if isinstance(value, Table) else value
        return {key: _finite(item, spell) for key, item in items.items()}
    if isinstance(value, list):
        return [_finite(item, spell) for item in value]
    return spell(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: object, spell: Spelling = _plain) -> str:
    try:
        return json.dumps(value, separators=(",", ":"), default=spell, allow_nan=False)
    except ValueError:  # A header may hold NaN or infinity, and JSON may not.
        return json.dumps(_finite(value, spell), separators=(",", ":"), default=spell)
