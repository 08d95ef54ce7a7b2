"""Messages, to and from JSON."""

import base64
from datetime import UTC, datetime

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Entry, Message
from leveret.core.base.properties import NAMES, NUMBER_WIDTHS
from leveret.core.base.text import to_bytes
from leveret.operations.entities import Json
from leveret.operations.fields import Fields
from leveret.operations.messages import compose


def read_message(exchange: str, fields: Fields) -> Message:
    payload = fields.text("payload", "")
    try:
        is_base64 = fields.choice("payload_encoding", ("string", "base64"), "string") == "base64"
        body = (
            base64.b64decode("".join(payload.split()), validate=True)
            if is_base64
            else to_bytes(payload)
        )
    except ValueError:
        raise PreconditionFailed("'payload' is not base64") from None
    given = Fields(fields.mapping("properties"))
    properties: dict[str, object] = {}
    for name in given.values:
        if name not in NAMES or name not in given:
            continue  # Tools send others, such as `mandatory`, and RabbitMQ lets them.
        if name in NUMBER_WIDTHS:
            properties[name] = given.integer(name)
        else:
            properties[name] = given.table(name) if name == "headers" else str(given.get(name))
    return compose(exchange, fields.name("routing_key", ""), body, properties)


def show_message(message: Message, options: Fields) -> Json:
    body = message.body[: options.integer("truncate", len(message.body), lowest=0)]
    try:
        if options.choice("encoding", ("auto", "base64"), "auto") == "base64":
            raise UnicodeError
        payload, encoding = body.decode(), "string"
    except UnicodeError:
        payload, encoding = base64.b64encode(body).decode(), "base64"
    return {
        "payload_bytes": len(message.body),
        "exchange": message.address.exchange,
        "routing_key": message.address.key,
        "properties": message.properties.to_dict() or [],
        "payload": payload,
        "payload_encoding": encoding,
    }


def show_entry(entry: Entry, message: Message, options: Fields) -> Json:
    return show_message(message, options) | {"redelivered": entry.redelivered}


def show_time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
