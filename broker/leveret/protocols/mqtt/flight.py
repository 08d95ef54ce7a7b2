"""What a client has been sent and has not acknowledged, by packet id."""

from typing import Final

from leveret.core.base.empty import EMPTY
from leveret.core.base.exits import REJECTED
from leveret.core.base.message import Entry, Message
from leveret.core.devices.device import Device
from leveret.core.devices.records import envelope_of
from leveret.core.history.dropped import Casualty
from leveret.core.history.events import Place
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import ACK, DISCARD, Delivery, Holder
from leveret.protocols.mqtt import codes
from leveret.protocols.mqtt.codes import V5
from leveret.protocols.mqtt.packets import ack, ack_with
from leveret.protocols.mqtt.wire import MqttWire
from leveret.protocols.mqtt.writer import PublishWriter

MAX_PACKET_ID: Final = 65535
# No more is sent at QoS 2 while the session holds this much, since that is outside the budget.
MAX_SENDING_BYTES: Final = 1024 * 1024


class Flight:
    """Made at the first subscription, or for a session that is still owed something."""

    def __init__(self, wire: MqttWire, device: Device, holder: Holder) -> None:
        self.wire = wire
        self.device = device
        self.holder = holder
        self.writer = PublishWriter(wire)
        self.tags: dict[int, int] = {}  # QoS 1.
        self._outlet = wire.outlet
        self._acked: list[Delivery] = []
        self._owed = list(reversed(device.sending))  # QoS 2, from an earlier connection.

    def has_window(self) -> bool:
        device = self.device
        return (
            self.holder.shared_unacked + len(device.sending) < self.wire.window
            and len(self.tags) + len(device.sending) < MAX_PACKET_ID
            and device.sending_bytes < MAX_SENDING_BYTES
        )

    def next_id(self, queue: Queue, entry: Entry) -> int:
        """One that the session was sent before keeps its id."""
        device = self.device
        packet_id = 0
        if entry.redelivered and device.marks:
            packet_id = device.marks.pop(_mark(queue, entry), 0)
        while packet_id == 0 or packet_id in self.tags or packet_id in device.sending:
            packet_id = device.last_id = device.last_id % MAX_PACKET_ID + 1
        return packet_id

    def count(self) -> int:
        return len(self.holder.unacked) + len(self.device.sending)

    def close(self) -> None:
        """Call before the holder gives its messages back."""
        self.holder.closing = True
        self.settle()
        marks, unacked = dict(self.device.marks), self.holder.unacked
        for packet_id, tag in self.tags.items():
            if tag in unacked:
                marks[_mark(unacked[tag].queue, unacked[tag].entry)] = packet_id
        # Some are of messages that never came back.
        for mark in list(marks)[: -2 * self.wire.settings.prefetch]:
            del marks[mark]
        self.device.marks = marks or EMPTY

    def drop_oversize(self, place: Place, message: Message) -> None:
        cause = (
            f"client {self.device.client_id!r} takes no packet over {self.wire.max_packet} bytes"
        )
        self.device.vhost.history.drop(Casualty(place, message, REJECTED), cause)

    def on_answer(self, first: int, packet_id: int, reason: int) -> None:
        if first == codes.PUBACK:
            self.on_puback(packet_id, reason)
        elif first == codes.PUBREC:
            self._on_pubrec(packet_id, reason)
        elif packet_id in self.device.sending and self.device.sending[packet_id] is None:
            self._complete(packet_id)

    # QoS 1.

    def on_puback(self, packet_id: int, reason: int) -> None:
        """Call `settle` after a run of them."""
        tag = self.tags.pop(packet_id, 0)
        if tag and reason < codes.FAILURE:
            self._acked += self.holder.take(tag, False)
        elif tag:
            self.holder.settle(self.holder.take(tag, False), DISCARD)
            self.holder.resume_stalled()

    def settle(self) -> None:
        if self._acked:
            acked, self._acked = self._acked, []
            self.holder.settle(acked, ACK)
            self.holder.resume_stalled()

    # QoS 2.

    def resend(self) -> None:
        """As far as the window allows. It stays shut to new messages until these have gone."""
        sending, outlet = self.device.sending, self._outlet
        while self._owed and len(sending) - len(self._owed) < self.wire.window:
            packet_id = self._owed.pop()
            outlet.wait_for(self.device.pending())
            message = sending[packet_id]
            if message is None or not self._send_again(packet_id, message):
                outlet.send(ack(codes.PUBREL, packet_id))

    def _send_again(self, packet_id: int, message: Message) -> bool:
        envelope = envelope_of(message)
        flags = codes.DUP | 2 << 1 | envelope.retain
        head = self.writer.head(message, flags, packet_id, envelope.expiry, envelope.identifiers)
        if head:
            self.writer.write(head, message.body)
        else:
            self.drop_oversize(("exchange", message.address.exchange), message)
            self._outlet.wait_for(self.device.let_go(packet_id))
        return len(head) > 0

    def _on_pubrec(self, packet_id: int, reason: int) -> None:
        device = self.device
        if packet_id not in device.sending:
            if self.wire.version == V5:
                self._outlet.reply(None, ack_with(codes.PUBREL, packet_id, codes.UNKNOWN_PACKET_ID))
            else:
                self._outlet.reply(None, ack(codes.PUBREL, packet_id))
        elif reason >= codes.FAILURE:
            self._complete(packet_id)
        else:
            self._outlet.reply(device.let_go(packet_id), ack(codes.PUBREL, packet_id))
            self.holder.resume_stalled()

    def _complete(self, packet_id: int) -> None:
        self.device.complete(packet_id)
        if packet_id in self._owed:
            self._owed.remove(packet_id)
        self.resend()
        self.holder.resume_stalled()


def _mark(queue: Queue, entry: Entry) -> str:
    return f"{entry.seq} {entry.arrived} {queue.name}"
