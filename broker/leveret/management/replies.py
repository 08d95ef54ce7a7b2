"""JSON answers and refusals, spelt as RabbitMQ spells them."""

import base64
import json
import math
from datetime import datetime
from decimal import Decimal

from aiohttp import web

from leveret.core.base.errors import (
    AccessRefused,
    BrokerError,
    InternalError,
    NotFound,
    NotStored,
    PublishersBlocked,
    Unreachable,
)
from leveret.core.base.table import Table


class Refusal(Exception):
    def __init__(self, status: int, error: str, reason: str) -> None:
        super().__init__(reason)
        self.response = reply({"error": error, "reason": reason}, status)


def no_object() -> Refusal:
    return Refusal(404, "Object Not Found", "Not Found")


def not_found(reason: str) -> Refusal:
    return Refusal(404, "not_found", reason)


def bad_request(reason: str) -> Refusal:
    return Refusal(400, "bad_request", reason)


def not_authorised(reason: str) -> Refusal:
    return Refusal(401, "not_authorised", reason)


def refusal_for(error: BrokerError) -> Refusal:
    if isinstance(error, AccessRefused):
        return not_authorised(error.reply_text)
    if isinstance(error, PublishersBlocked):
        return Refusal(503, "blocked", f"publishers are blocked: {error}")
    if isinstance(error, NotStored):
        return Refusal(503, "timeout", str(error))
    if isinstance(error, Unreachable):
        return Refusal(503, "unavailable", str(error))
    if isinstance(error, InternalError):
        return Refusal(500, "internal_error", str(error))
    return not_found(str(error)) if isinstance(error, NotFound) else bad_request(str(error))


def _plain(value: object) -> object:
    if isinstance(value, Table):
        return value.to_dict()
    if isinstance(value, datetime):
        return int(value.timestamp())
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _finite(value: object) -> object:
    if isinstance(value, dict | Table):
        items = value.to_dict() if isinstance(value, Table) else value
        return {key: _finite(item) for key, item in items.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: object) -> str:
    try:
        return json.dumps(value, separators=(",", ":"), default=_plain, allow_nan=False)
    except ValueError:  # A header may hold NaN or infinity, and JSON may not.
        return json.dumps(_finite(value), separators=(",", ":"), default=_plain)


def raw_reply(text: str, status: int = 200) -> web.Response:
    return web.Response(body=text.encode(), status=status, content_type="application/json")


def reply(value: object, status: int = 200) -> web.Response:
    return raw_reply(to_json(value), status)


def written(existed: bool) -> web.Response:
    return web.Response(status=204 if existed else 201)
