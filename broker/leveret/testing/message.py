"""A message as a test sees it."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from leveret.core.base import message
from leveret.core.base.table import Table
from leveret.operations.fates import Fate, Journey


@dataclass(frozen=True, kw_only=True)
class Message:
    """A property that the publisher left out is None. Only a record has a fate."""

    body: bytes
    exchange: str
    routing_key: str
    headers: dict[str, Any] = field(default_factory=dict)
    redelivered: bool = False
    content_type: str | None = field(default=None, repr=False)
    content_encoding: str | None = field(default=None, repr=False)
    delivery_mode: int | None = field(default=None, repr=False)
    priority: int | None = field(default=None, repr=False)
    correlation_id: str | None = field(default=None, repr=False)
    reply_to: str | None = field(default=None, repr=False)
    expiration: str | None = field(default=None, repr=False)
    message_id: str | None = field(default=None, repr=False)
    timestamp: int | None = field(default=None, repr=False)
    type: str | None = field(default=None, repr=False)
    user_id: str | None = field(default=None, repr=False)
    app_id: str | None = field(default=None, repr=False)
    cluster_id: str | None = field(default=None, repr=False)
    fate: str = field(default="", compare=False)
    fates: tuple[Fate, ...] = field(default=(), repr=False, compare=False)

    def json(self) -> Any:
        return json.loads(self.body)


def describe(source: message.Message, redelivered: bool = False) -> Message:
    properties: dict[str, Any] = {
        name: value.to_dict() if isinstance(value, Table) else value
        for name, value in source.properties.to_dict().items()
    }
    address = source.address
    return Message(
        body=source.body,
        exchange=address.exchange,
        routing_key=address.key,
        redelivered=redelivered,
        **properties,
    )


def describe_with_fate(source: message.Message, journey: Journey) -> Message:
    return replace(describe(source), fate=str(journey), fates=journey.fates())
