"""Reads a request, finds what answers it, and encodes the reply."""

import logging
from collections.abc import Callable
from urllib.parse import parse_qsl

from leveret.core.amqp1.kinds import Described, Malformed, ULong
from leveret.core.amqp1.layout import (
    APPLICATION_PROPERTIES,
    PROPERTIES,
    PROPERTY_FIELDS,
    VALUE,
    list_section,
    map_section,
    section_at,
)
from leveret.core.amqp1.values import decode, encode
from leveret.core.base.text import to_text
from leveret.core.events.logbook import note
from leveret.core.log.ticket import Ticket
from leveret.core.session import Session
from leveret.protocols.amqp1.management import bindings, exchanges, queues
from leveret.protocols.amqp1.management.call import Answer, Declined, ManagementCall, unescape

MAX_TARGET_LENGTH = 4096

_VERSION = map_section(APPLICATION_PROPERTIES, {"http:response": "1.1"})

OnToken = Callable[[str], None]


def respond(session: Session, request: bytes, on_token: OnToken) -> tuple[Ticket | None, bytes]:
    """Both messages are encoded. The reply must wait for the ticket.

    Raises AccessRefused for a missing right, and Malformed for what is not a request.
    """
    message_id, method, target, body = _read(request)
    try:
        answer = _answer(session, method, target, body, on_token)
    except Declined as error:
        asked = f"{method:.20} {target:.300}"
        text = f": the request {asked!r} has failed: {str(error)!r}"
        note(session.vhost.events.logbook.channels, logging.WARNING, session.actor, text, text)
        answer = Answer(error.status, str(error))
    fields = {"subject": str(answer.status), "correlation-id": message_id}
    head = list_section(PROPERTIES, PROPERTY_FIELDS, fields) + _VERSION
    return answer.ticket, head + encode(Described(ULong(VALUE), answer.body))


def _read(request: bytes) -> tuple[object, str, str, object]:
    sections: dict[int, object] = {}
    at = 0
    while at < len(request):
        section, end = decode(request, at)
        code, _ = section_at(request, at)
        sections[code], at = section.value, end
    match sections.get(PROPERTIES):
        case [message_id, _, str(target), str(method), "$me", *_]:
            return message_id, method, target, sections.get(VALUE)
    raise Malformed("a request needs the properties 'to' and 'subject', and the reply-to '$me'")


def _answer(session: Session, method: str, target: str, body: object, on_token: OnToken) -> Answer:
    if len(target) > MAX_TARGET_LENGTH:
        raise Declined(400, f"its address is longer than {MAX_TARGET_LENGTH} characters")
    path, _, query = target.partition("?")
    call = ManagementCall(session, dict(parse_qsl(query, keep_blank_values=True)), body)
    match method, path.split("/"):
        case "GET", ["", "queues", name]:
            return queues.get(call, unescape(name))
        case "PUT", ["", "queues", name]:
            return queues.put(call, unescape(name))
        case "DELETE", ["", "queues", name]:
            return queues.delete(call, unescape(name))
        case "DELETE", ["", "queues", name, "messages"]:
            return queues.purge(call, unescape(name))
        case "PUT", ["", "exchanges", name]:
            return exchanges.put(call, unescape(name))
        case "DELETE", ["", "exchanges", name]:
            return exchanges.delete(call, unescape(name))
        case "POST", ["", "bindings"]:
            return bindings.post(call)
        case "GET", ["", "bindings"]:
            return bindings.get(call)
        case "DELETE", ["", "bindings", segment]:
            return bindings.delete(call, segment)
        case "PUT", ["", "auth", "tokens"]:
            return _renew_token(call, on_token)
    raise Declined(404, f"there is no request '{method:.20} {path}'")


def _renew_token(call: ManagementCall, on_token: OnToken) -> Answer:
    """As on RabbitMQ, it is answered at once, and a bad one then ends the connection."""
    if not isinstance(call.body, bytes):
        raise Declined(400, "the token must be binary")
    on_token(to_text(call.body))
    return Answer(204)
