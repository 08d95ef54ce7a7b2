"""JSON answers and refusals, spelt as RabbitMQ spells them."""

import json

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
from leveret.operations.jsonify import to_json

WARNING_HEADER = "X-Leveret-Warning"
# Proxies refuse a reply whose headers are past 4 KiB.
MAX_WARNINGS, MAX_WARNING_LENGTH = 10, 300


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


def raw_reply(text: str, status: int = 200) -> web.Response:
    return web.Response(body=text.encode(), status=status, content_type="application/json")


def reply(value: object, status: int = 200) -> web.Response:
    return raw_reply(to_json(value), status)


def with_warnings(response: web.Response, warnings: list[str]) -> web.Response:
    """In headers, so that the status and the body stay RabbitMQ's."""
    shown = warnings[:MAX_WARNINGS]
    if unshown := len(warnings) - len(shown):
        shown.append(f"and {unshown} more, which are in the broker's log")
    for warning in shown:
        response.headers.add(WARNING_HEADER, json.dumps(warning)[1:-1][:MAX_WARNING_LENGTH])
    return response


def written(existed: bool) -> web.Response:
    return web.Response(status=204 if existed else 201)
