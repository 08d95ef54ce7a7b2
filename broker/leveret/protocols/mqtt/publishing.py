"""What a client publishes, and its acknowledgements, which follow the commit."""

from typing import Final

from leveret.config.model import MqttSettings
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import AccessRefused, BrokerError, Refused
from leveret.core.base.message import NOWHERE, Address, Message
from leveret.core.base.meters import Meter
from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.base.text import short_string
from leveret.core.devices.device import Device, Will
from leveret.core.devices.registry import devices_of
from leveret.core.log.ticket import Ticket
from leveret.core.mqtt import fields, topics
from leveret.core.mqtt.envelope import NO_EXPIRY, build_envelope
from leveret.core.mqtt.fields import BYTES, FieldReader, MalformedPacket, PropertyList
from leveret.core.mqtt.topics import BadTopic, LongTopic
from leveret.core.publisher import Publisher, ignore_unroutable
from leveret.core.session import Session
from leveret.protocols.mqtt import codes
from leveret.protocols.mqtt.codes import V5, Violation
from leveret.protocols.mqtt.packets import OF_PUBLISH, ConnectPacket, ack, ack_with
from leveret.protocols.mqtt.wire import MqttWire

RECEIVE_MAXIMUM: Final = 1024
_CLIENT_ID_HEADER: Final = "x-opt-mqtt-client-id"
_FLAGS: Final = 7  # Its QoS, and whether it is retained.


def build_will(
    settings: MqttSettings, connect: ConnectPacket, client_id: str, identity: Identity
) -> Will | None:
    if connect.will_topic is None:
        return None
    listed, flags = connect.will_properties, connect.will_qos << 1 | connect.will_retain
    try:
        address = _address(settings, connect.will_topic)
    except LongTopic as error:
        raise Violation(codes.BAD_TOPIC, str(error)) from None
    message = Message(address, _envelope(settings, client_id, flags, listed), connect.will_body)
    return Will(message, listed.numbers.get(fields.WILL_DELAY, 0), identity)


def _address(settings: MqttSettings, topic: bytes) -> Address:
    _check_topic(topic)
    key = topics.key_of(topic, settings.sparkplug)
    return Address(short_string(settings.exchange) + BYTES[len(key)] + key)


def _check_topic(topic: bytes) -> None:
    try:
        topics.check_name(topic)
    except BadTopic as error:
        raise Violation(codes.BAD_TOPIC, str(error)) from None


def _envelope(
    settings: MqttSettings, client_id: str, flags: int, listed: PropertyList
) -> Properties:
    if (topic := listed.strings.get(fields.RESPONSE_TOPIC)) is not None:
        _check_topic(topic)
    if listed.numbers.get(fields.PAYLOAD_FORMAT, 0) > 1:
        raise Violation(codes.PROTOCOL_ERROR, "a payload format indicator must be 0 or 1")
    is_retained = flags & codes.RETAIN != 0 and settings.retains
    expiry = listed.numbers.get(fields.MESSAGE_EXPIRY, NO_EXPIRY)
    envelope = build_envelope(flags >> 1, is_retained, expiry, client_id.encode(), listed.forwarded)
    if settings.stamps_client_id:
        headers = envelope.headers()
        headers.discard(_CLIENT_ID_HEADER)
        if len(headers.fields) < len(envelope.headers().fields):
            raise Violation(codes.NOT_AUTHORIZED, f"only the broker may set {_CLIENT_ID_HEADER}")
        return envelope.with_header(_CLIENT_ID_HEADER, client_id)
    return envelope


class Inbound:
    """Made at the first publish. Successive messages share whatever they have in common."""

    def __init__(self, wire: MqttWire, session: Session, device: Device, counters: Meter) -> None:
        self._wire = wire
        self._outlet = wire.outlet
        self._session = session
        self._device = device
        self._retained = devices_of(session.vhost).retained
        self._counters = counters
        self._publisher = Publisher(counters, ignore_unroutable, True)
        self._has_properties = wire.version == V5
        self._aliases: dict[int, bytes] = {}
        # The last message's.
        self._topic: bytes | None = None
        self._address = NOWHERE
        self._flags = -1
        self._listed = b""
        self._properties = NO_PROPERTIES
        self._alias = -1

    def take(self, first: int, data: bytes, at: int, end: int) -> None:
        qos = first >> 1 & 3
        if qos == 3 or end - at < 2 or (qos == 0 and first & codes.DUP):
            raise MalformedPacket("a PUBLISH is empty, or has flags that do not go together")
        topic_end = at + 2 + (data[at] << 8 | data[at + 1])
        body_at = topic_end + 2 if qos else topic_end
        if body_at + self._has_properties > end:
            raise MalformedPacket("a PUBLISH ends before its payload")
        packet_id = data[topic_end] << 8 | data[topic_end + 1] if qos else 0
        if qos and packet_id == 0:
            raise MalformedPacket("a packet id must not be 0")
        listed = b""
        if self._has_properties:
            start = body_at
            body_at = start + 1 if data[start] == 0 else _end_of_properties(data, start, end)
            listed = data[start:body_at]
        if first & _FLAGS != self._flags or listed != self._listed:
            self._read_properties(first & _FLAGS, listed)
        topic = data[at + 2 : topic_end]
        if self._alias >= 0:
            topic = self._resolve(topic)
        try:
            if topic != self._topic:
                self._address = _address(self._wire.settings, fields.checked_string(topic))
                self._topic = topic
            message = Message(self._address, self._properties, data[body_at:end])
            self._publish(message, qos, packet_id)
        except (Refused, AccessRefused, LongTopic) as error:
            self._refuse(error, qos, packet_id)
        except Undecided:
            self._counters.publish_confirm -= qos > 0  # It will be counted again.
            raise

    def _read_properties(self, flags: int, listed: bytes) -> None:
        self._wire.start_timing()
        found = PropertyList()
        if listed:
            found = FieldReader(listed, 0, len(listed)).properties(OF_PUBLISH)
        self._properties = _envelope(self._wire.settings, self._device.client_id, flags, found)
        self._flags, self._listed = flags, listed
        self._alias = found.numbers.get(fields.TOPIC_ALIAS, -1)
        self._wire.stop_timing()

    def _resolve(self, topic: bytes) -> bytes:
        alias, most = self._alias, self._wire.settings.max_aliases
        if not 1 <= alias <= most:
            raise Violation(codes.BAD_ALIAS, f"topic alias {alias} is not from 1 to {most}")
        if topic:
            self._aliases[alias] = topic
        elif alias not in self._aliases:
            raise Violation(codes.PROTOCOL_ERROR, f"topic alias {alias} has not been set")
        return self._aliases[alias]

    def _publish(self, message: Message, qos: int, packet_id: int) -> None:
        if qos == 2 and not self._is_new(packet_id):
            self._outlet.reply(self._device.pending(), ack(codes.PUBREC, packet_id))
            return
        publisher, counters = self._publisher, self._counters
        is_retained = self._flags & codes.RETAIN != 0 and self._wire.settings.retains
        publisher.confirming = publisher.is_answered = qos > 0
        if is_retained:
            self._retained.require_room_for(message)
        unroutable = counters.drop_unroutable
        if qos:
            counters.publish_confirm += 1
        if qos == 2:  # One that a queue refuses will be sent again, so no other may have it.
            ticket = self._session.publish_whole([message], publisher, None)
            ticket = self._device.receive(packet_id) or ticket
        else:
            try:
                ticket = self._session.publish(message, publisher, False)
            except Refused:
                if is_retained and qos == 0:  # Nobody will send it again.
                    self._retained.keep(message)
                raise
        if is_retained:
            ticket = self._retained.keep(message) or ticket
        if qos:
            counters.count_confirms(publisher.last_exchange, 1)
            is_routed = counters.drop_unroutable == unroutable
            self._answer(
                qos, packet_id, codes.SUCCESS if is_routed else codes.NO_SUBSCRIBERS, ticket
            )

    def _is_new(self, packet_id: int) -> bool:
        received = self._device.received
        if packet_id in received:
            return False
        if self._has_properties and len(received) >= RECEIVE_MAXIMUM:
            text = f"more than {RECEIVE_MAXIMUM} messages of QoS 2 are not released"
            raise Violation(codes.RECEIVE_MAXIMUM_EXCEEDED, text)
        return True

    def _answer(self, qos: int, packet_id: int, reason: int, ticket: Ticket | None) -> None:
        first = codes.PUBACK if qos == 1 else codes.PUBREC
        if reason == codes.SUCCESS or not self._has_properties:
            self._outlet.reply(ticket, ack(first, packet_id))
        else:
            self._outlet.reply(ticket, ack_with(first, packet_id, reason))

    def _refuse(self, error: Exception, qos: int, packet_id: int) -> None:
        """Before version 5 there is no way to refuse but silence, or hanging up."""
        wire, can_tell = self._wire, qos > 0 and self._has_properties
        is_forbidden = isinstance(error, AccessRefused)
        if is_forbidden and wire.settings.disconnect_on_unauthorized:
            raise error
        if not (isinstance(error, BrokerError) or can_tell):
            raise Violation(codes.BAD_TOPIC, str(error))
        wire.warn_of("a message was refused", error)
        if can_tell or (qos and is_forbidden):
            reason = codes.reason_for(error) if isinstance(error, BrokerError) else codes.BAD_TOPIC
            self._answer(qos, packet_id, reason, None)


def _end_of_properties(data: bytes, at: int, end: int) -> int:
    reader = FieldReader(data, at, end)
    size = reader.varint()
    if reader.at + size > end:
        raise MalformedPacket("a PUBLISH ends in the middle of its properties")
    return reader.at + size
