"""Any message as a PUBLISH, whatever it arrived as."""

from typing import Final

from leveret.core.amqp1.mqtt import from_sections
from leveret.core.amqp1.sections import Sections
from leveret.core.base.message import NOWHERE, Message
from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.mqtt import conversion, fields, topics
from leveret.core.mqtt.envelope import NO_EXPIRY, Envelope
from leveret.core.mqtt.fields import BYTES, number_property, prefixed, two_bytes, varint
from leveret.protocols.mqtt import codes
from leveret.protocols.mqtt.codes import V5
from leveret.protocols.mqtt.wire import MqttWire

_NO_TOPIC: Final = b"\0\0"


class PublishWriter:
    """For one connection. It reuses whatever successive messages have in common."""

    def __init__(self, wire: MqttWire) -> None:
        self._wire = wire
        self._outlet = wire.outlet
        self._has_properties = wire.version == V5
        self._aliases: dict[bytes, bytes] | None = None  # The property that stands for a topic.
        self._address = NOWHERE
        self._topic = b"\0\1%"
        self._properties = NO_PROPERTIES
        self._forwarded = b""

    def head(
        self, message: Message, flags: int, packet_id: int, expiry: int, identifiers: bytes
    ) -> bytes:
        """All that goes before the payload, or nothing if the client takes no such size."""
        address = message.address
        if address is not self._address:
            if address.key != self._address.key:
                self._topic = prefixed(topics.topic_of(address.key, self._wire.settings.sparkplug))
            self._address = address
        if not self._has_properties:
            return self._framed(flags, self._topic, packet_id, b"", len(message.body))
        if message.properties is not self._properties:
            self._properties = message.properties
            self._forwarded = self._convert(message.properties)
        listed = self._forwarded + identifiers
        if expiry != NO_EXPIRY:
            listed += number_property(fields.MESSAGE_EXPIRY, expiry)
        if self._wire.max_aliases:
            head = self._aliased(flags, packet_id, listed, len(message.body))
            if head:
                return head
        listed = varint(len(listed)) + listed
        return self._framed(flags, self._topic, packet_id, listed, len(message.body))

    def _convert(self, properties: Properties) -> bytes:
        if isinstance(properties, Envelope):
            return properties.forwarded
        if isinstance(properties, Sections):
            return from_sections(properties, self._wire.settings.exchange)
        return conversion.from_properties(properties)

    def _aliased(self, flags: int, packet_id: int, listed: bytes, size: int) -> bytes:
        """The first topics get the aliases, and keep them."""
        aliases = self._aliases = self._aliases or {}
        alias, topic = aliases.get(self._topic), _NO_TOPIC
        if alias is None:
            if len(aliases) == self._wire.max_aliases:
                return b""
            alias, topic = number_property(fields.TOPIC_ALIAS, len(aliases) + 1), self._topic
        listed += alias
        head = self._framed(flags, topic, packet_id, varint(len(listed)) + listed, size)
        if head:
            aliases[self._topic] = alias
        return head

    def _framed(self, flags: int, topic: bytes, packet_id: int, listed: bytes, size: int) -> bytes:
        length = len(topic) + (2 if packet_id else 0) + len(listed) + size
        counted = varint(length)
        if 1 + len(counted) + length > self._wire.max_packet:
            return b""
        numbered = two_bytes(packet_id) if packet_id else b""
        return b"".join([BYTES[codes.PUBLISH | flags], counted, topic, numbered, listed])

    def write(self, head: bytes, body: bytes) -> None:
        self._outlet.send_between(head, body, b"")
