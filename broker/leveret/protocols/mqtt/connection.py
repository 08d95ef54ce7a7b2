"""One client's socket: cuts its bytes into packets, and catches what their handlers raise."""

from collections.abc import Callable
from typing import Any, Final

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.counters import Counters
from leveret.core.base.meters import Meter
from leveret.core.base.table import Table
from leveret.core.clients import BareView, ConnectionView
from leveret.core.devices.device import Device
from leveret.core.devices.registry import devices_of
from leveret.core.mqtt import fields
from leveret.core.mqtt.fields import FieldReader, MalformedPacket
from leveret.core.queues.unacked import count_unacked
from leveret.core.session import Session
from leveret.net.pacing import FIRST_LOOK
from leveret.net.rounds import Round
from leveret.protocols.mqtt import codes, packets
from leveret.protocols.mqtt.codes import V5, V31, Violation
from leveret.protocols.mqtt.flight import Flight
from leveret.protocols.mqtt.handshake import MqttHandshake
from leveret.protocols.mqtt.packets import ConnectPacket
from leveret.protocols.mqtt.publishing import Inbound
from leveret.protocols.mqtt.subscribing import Interests
from leveret.protocols.mqtt.wire import LABELS, MqttWire
from leveret.protocols.site import Site
from leveret.protocols.views import connection_view

MAX_CONTROL_PACKET: Final = 1024 * 1024  # All but a PUBLISH.
_PONG: Final = packets.packet(codes.PINGRESP, b"")
_NO_METER: Final = Meter()


class MqttConnection(MqttWire):
    """Most clients are idle and many only publish, so each part is made when it is needed."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._counters = _NO_METER
        self._device: Device | None = None
        self._inbound: Inbound | None = None
        self._subscriptions: Interests | None = None
        self._user_properties: dict[str, str] | None = None
        self._keep_alive = 0
        self._heard_at = 0
        self._round: Round | None = None
        self._pulse: Callable[[], None] | None = None

    # Reading.

    def serve(self, data: bytes) -> None:
        self._heard_at = self.node.clock.running()
        try:
            self.feed(data)
            self._settle()
        except Exception as error:
            self.fail(error)
        self.call_successors()

    def cut(self, data: bytes, at: int) -> None:
        size, steps, next_look = len(data), 0, FIRST_LOOK
        while at < size and not (self.paused or self.deaf):
            if at + 1 == size:
                self.await_rest(data, at, 1)
                return
            first, length, start = data[at], data[at + 1], at + 2
            if length > 127:
                length, start = _long_length(data, at + 1)
                if start == 0:
                    self.await_rest(data, at, 1)
                    return
            end = start + length
            if end - at > MAX_CONTROL_PACKET or end - at > self.frame_max or not self.is_accepted:
                self._check_packet(first, end - at)
            if end > size:
                self.await_rest(data, at, end - size)
                return
            if self._must_wait(first):
                self.paused = True
                break
            try:
                self._on_packet(first, data, start, end)
            except Undecided as undecided:
                self.wait_for(undecided.when_over)
                break
            at, steps = end, steps + 1
            if steps == next_look:
                next_look = self.look_at_turn(steps)
        if at < size and not self.deaf:
            self.keep_unread(data[at:])

    def _check_packet(self, first: int, size: int) -> None:
        if not self.is_accepted and first != codes.CONNECT:
            raise MalformedPacket("the first packet must be a CONNECT")
        limit = self.frame_max
        if self.is_accepted and first & 0xF0 != codes.PUBLISH:
            limit = min(limit, MAX_CONTROL_PACKET)
        if size > limit:
            text = f"a packet of {size} bytes exceeds the limit of {limit}"
            raise Violation(codes.TOO_LARGE, text)

    def _must_wait(self, first: int) -> bool:
        session, is_publish = self.session, first & 0xF0 == codes.PUBLISH
        if is_publish and session is not None and self.must_wait_to_publish(session.vhost.journal):
            return True
        return self.must_wait_for_client()

    def _on_packet(self, first: int, data: bytes, at: int, end: int) -> None:
        session, device, subscriptions = self.session, self._device, self._subscriptions
        if session is None or device is None:
            self._connect(FieldReader(data, at, end))
        elif first & 0xF0 == codes.PUBLISH:
            if self._inbound is None:
                self._inbound = Inbound(self, session, device, self._counters)
            self._inbound.take(first, data, at, end)
        elif first == codes.PUBACK and end - at == 2 and subscriptions is not None:
            subscriptions.flight.on_puback(data[at] << 8 | data[at + 1], codes.SUCCESS)
        else:
            self._settle()
            if self.version == V31 and first & 2:  # It may mark these as duplicates too.
                first &= ~codes.DUP
            self.start_timing()
            self._on_control(first, FieldReader(data, at, end), session, device)
            self.stop_timing()

    def _settle(self) -> None:
        if self._subscriptions is not None:
            self._subscriptions.flight.settle()

    def _on_control(
        self, first: int, reader: FieldReader, session: Session, device: Device
    ) -> None:
        if first == codes.PINGREQ:
            reader.finish()
            self.outlet.send(_PONG)
        elif first == codes.DISCONNECT:
            self._on_disconnect(reader, device)
        elif first == codes.SUBSCRIBE:
            packet_id = packets.read_packet_id(reader)
            wanted = packets.read_subscriptions(reader, self.version)
            self._subscribed(session, device).subscribe(packet_id, wanted)
        elif first == codes.UNSUBSCRIBE:
            packet_id = packets.read_packet_id(reader)
            filters = packets.read_filters(reader, self.version)
            self._subscribed(session, device).unsubscribe(packet_id, filters)
        elif first in (codes.PUBACK, codes.PUBREC, codes.PUBREL, codes.PUBCOMP):
            packet_id = packets.read_packet_id(reader)
            reason = packets.read_reason(reader, self.version, packets.OF_ACK)
            if first == codes.PUBREL:
                self._on_pubrel(packet_id, device)
            else:
                self._subscribed(session, device).flight.on_answer(first, packet_id, reason)
        else:
            raise Violation(
                codes.PROTOCOL_ERROR, f"a packet that begins {first:#04x} is not expected"
            )

    def _on_pubrel(self, packet_id: int, device: Device) -> None:
        """The client may then use the id again, so the store must have forgotten it."""
        answer = packets.ack(codes.PUBCOMP, packet_id)
        if packet_id in device.received:
            device.release(packet_id)
        elif self.version == V5:
            answer = packets.ack_with(codes.PUBCOMP, packet_id, codes.UNKNOWN_PACKET_ID)
        self.outlet.reply(device.pending(), answer)

    def _subscribed(self, session: Session, device: Device) -> Interests:
        if self._subscriptions is None:
            holder = session.hold(self._counters)
            holder.shared_prefetch, holder.why_closing = 0, "its connection closed"
            holder.join_budget()
            self._subscriptions = Interests(Flight(self, device, holder), session)
        return self._subscriptions

    # Beginning.

    def _connect(self, reader: FieldReader) -> None:
        self.version = packets.read_version(reader)
        connect = ConnectPacket(reader, self.version)
        self._keep_alive = connect.keep_alive
        if pairs := connect.properties.pairs:
            self._user_properties = {k.decode(): v.decode() for k, v in pairs if len(k) < 256}
        MqttHandshake(self, connect, self._on_open).begin()

    def _on_open(self, session: Session, device: Device) -> None:
        self._device, self.frame_max = device, self.largest_packet()
        self._counters = session.new_meter(LABELS[self.version])
        if self._keep_alive:
            self._heard_at = self.node.clock.running()
            self._check_pulse()
        if device.shares or device.sending or devices_of(session.vhost).queues_of(device.client_id):
            self._subscribed(session, device).resume()

    def _check_pulse(self) -> None:
        """A client is not blamed for time in which it was not read."""
        allowed = 1500 * self._keep_alive
        left = allowed if self.paused else self._heard_at + allowed - self.node.clock.running()
        if left > 0:
            pulse = self._pulse = self._check_pulse
            self._round = self.site.rounds.call_later(self.loop, left / 1000, pulse)
        else:
            text = f"nothing was heard within the keep-alive of {self._keep_alive}s"
            self.fail(Violation(codes.KEEP_ALIVE_TIMEOUT, text))

    # Ending.

    def on_expiry(self) -> None:
        self.fail(Violation(codes.MAXIMUM_CONNECT_TIME, "the token has expired"))

    def _on_disconnect(self, reader: FieldReader, device: Device) -> None:
        reason = reader.number(1) if self.version == V5 and reader.has_more() else codes.SUCCESS
        expiry: int | None = None
        if self.version == V5 and reader.has_more():
            expiry = reader.properties(packets.OF_DISCONNECT).numbers.get(fields.SESSION_EXPIRY)
        reader.finish()
        if expiry and not device.expiry:
            raise Violation(codes.PROTOCOL_ERROR, "a session that was not to be kept cannot be")
        if expiry is not None:
            device.expiry = min(expiry, self.settings.max_session_expiry)
        if reason == codes.SUCCESS:
            device.will = None
        self.hang_up()

    def wind_up(self) -> None:
        session, device, subscriptions = self.session, self._device, self._subscriptions
        self._device = self._subscriptions = self._inbound = None
        self.forget_input()
        self.call_successors()
        if self._round is not None and self._pulse is not None:
            self._round.pop(self._pulse, None)
            self._round = self._pulse = None
        if session is None or device is None:
            return
        if subscriptions is not None:
            subscriptions.flight.close()
            session.release([subscriptions.flight.holder])
        session.retire(self._counters)
        devices_of(session.vhost).dismiss(device)
        if session.vhost.journal.failing:
            self.outlet.drop_held()

    # As others see it.

    def count_unacked(self) -> dict[str, int]:
        subscriptions = self._subscriptions
        return {} if subscriptions is None else count_unacked([subscriptions.flight.holder])

    def traffic(self) -> list[Counters]:
        return [] if self._device is None else [self._counters]

    def client_properties(self) -> Table:
        return Table.of(self._described())

    def _described(self) -> dict[str, Any]:
        client_id = "" if self.session is None else self.session.actor.label
        if self._device is not None:
            client_id = self._device.client_id
        given = self._user_properties
        return {"client_id": client_id, **({"user_property": given} if given else {})}

    def view(self) -> ConnectionView:
        device, subscriptions, described = self._device, self._subscriptions, self._described()
        details = {
            "auth_mechanism": "none",
            "clean_sess": device is None or device.expiry == 0,
            "client_id": described["client_id"],
            "client_properties": described,
            "exchange": self.settings.exchange,
            "messages_unacknowledged": 0 if subscriptions is None else subscriptions.flight.count(),
            "prefetch": self.window,
            "protocol": self.protocol_name(),
            "state": "blocked" if self.is_blocked else "running",
            "timeout": self._keep_alive,
        }
        view = connection_view(self, [], described["client_id"], details)
        feeds = [] if subscriptions is None else subscriptions.feeds()
        view.bare = BareView(self._counters, [(feed.queue, feed) for feed in feeds])
        return view


def _long_length(data: bytes, at: int) -> tuple[int, int]:
    """A remaining length and where it ends, which is 0 if it has not all come."""
    length = 0
    for index in range(4):
        if at + index == len(data):
            return 0, 0
        byte = data[at + index]
        length |= (byte & 127) << 7 * index
        if byte < 128:
            return length, at + index + 1
    raise MalformedPacket("a remaining length has more than four bytes")
