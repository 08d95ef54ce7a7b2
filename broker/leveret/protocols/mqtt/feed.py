"""The consumer of one queue, which gives each message what its matching subscriptions ask."""

from typing import Final

from leveret.core.base.errors import ConnectionForced
from leveret.core.base.exits import CONSUMED
from leveret.core.base.message import NOWHERE, Address, Entry, Message, build_address
from leveret.core.base.properties import NO_TTL
from leveret.core.devices.tree import KeyTree
from leveret.core.events import traffic
from leveret.core.mqtt.envelope import NO_EXPIRY, Envelope
from leveret.core.queues.queue import Queue
from leveret.core.queues.receipts import Receipts
from leveret.core.queues.unacked import Subscription
from leveret.core.routing.destination import Binding
from leveret.protocols.mqtt import codes
from leveret.protocols.mqtt.flight import Flight
from leveret.protocols.mqtt.options import NO_ARGUMENTS, from_arguments, identifier_property
from leveret.protocols.mqtt.packets import NO_LOCAL, QOS, RETAIN_AS_PUBLISHED

_PASSED_OVER: Final = -1
_NOT_FOR_IT: Final = "passed over: it is the client's own, or its topic begins with $"


def levels_in(key: str) -> int:
    return key.count(".") + 1


class Feed(Subscription):
    def __init__(self, flight: Flight, queue: Queue, tag: str, qos: int) -> None:
        """With a `qos` of 1, each message may go at any."""
        super().__init__(flight.holder, queue, tag, qos == 0, False, NO_ARGUMENTS)
        self.prefetch = 0
        self.filters: dict[str, Binding] = {}  # By key.
        self.levels = 0  # Of them all.
        self._shared_options = -1  # Those of a shared subscription are not in its binding.
        self._flight = flight
        self._qos = qos
        self._special = 0  # How many have other options than that. Without any, none is matched.
        self._tree: KeyTree[int] | None = None
        self._unacked_receipts: Receipts | None = None
        # What the subscriptions ask for the last message.
        self._address = NOWHERE
        self._was_own = False
        self._options = qos
        self._identifiers = b""

    def share(self, binding: Binding, options: int) -> None:
        self.remove_filter(binding.key)
        self._shared_options = options
        self.add_filter(binding)

    def _options_of(self, binding: Binding) -> int:
        if self._shared_options >= 0:
            return self._shared_options
        return from_arguments(binding.arguments, self._qos)

    def add_filter(self, binding: Binding) -> None:
        key, options = binding.key, self._options_of(binding)
        self.remove_filter(key)
        self.filters[key] = binding
        self.levels += levels_in(key)
        self._special += options != self._qos
        if self._tree is not None:
            self._tree.put(key, options)

    def remove_filter(self, key: str) -> None:
        self._address, self._options, self._identifiers = NOWHERE, self._qos, b""
        if key in self.filters:
            self.levels -= levels_in(key)
            self._special -= self._options_of(self.filters.pop(key)) != self._qos
            if self._tree is not None:
                self._tree.remove(key)

    def topics(self) -> list[Address]:
        return [build_address(binding.source, key) for key, binding in self.filters.items()]

    def has_room(self) -> bool:
        flight = self._flight
        return (self.no_ack or flight.has_window()) and flight.wire.outlet.has_room_for(self.holder)

    def deliver(self, entry: Entry) -> None:
        message = self.queue.outgoing(entry)
        properties, flags, is_own = message.properties, 0, False
        qos = 1 if properties.persistent else 0
        if isinstance(properties, Envelope):
            qos, flags = properties.qos, codes.RETAIN if properties.retain else 0
            if properties.is_addressed:
                qos = 0 if self.no_ack else qos
                self._send(entry, message, qos, flags, properties.identifiers)
                return
            if self._special:
                is_own = properties.origin == self._flight.device.client_id.encode()
        if message.address is not self._address or is_own != self._was_own:
            self._address, self._was_own = message.address, is_own
            self._match(message.address.key, is_own)
        options = self._options
        if options == _PASSED_OVER:
            self.queue.history.note(CONSUMED, self.queue.place, entry.ids, _NOT_FOR_IT)
            self._finish(entry)
        else:
            flags = flags if options & RETAIN_AS_PUBLISHED else 0
            self._send(entry, message, min(qos, options & QOS), flags, self._identifiers)

    def _match(self, key: str, is_own: bool) -> None:
        """One that matches none has come by another binding, or by one that is gone."""
        self._options, self._identifiers = self._qos, b""
        is_reserved = key.startswith("$")
        if not (self._special or is_reserved):
            return
        matching = self._filter_tree().over_topic(key)
        wanted = [each for each in matching if not (is_own and each & NO_LOCAL)]
        if wanted:
            self._options = max([each & QOS for each in wanted])
            self._options |= max([each & RETAIN_AS_PUBLISHED for each in wanted])
            self._identifiers = b"".join(dict.fromkeys(map(identifier_property, wanted)))
        elif matching or is_reserved:
            self._options = _PASSED_OVER

    def _filter_tree(self) -> KeyTree[int]:
        if self._tree is None:
            self._tree = KeyTree()
            for key, binding in self.filters.items():
                self._tree.put(key, self._options_of(binding))
        return self._tree

    def _send(
        self, entry: Entry, message: Message, qos: int, flags: int, identifiers: bytes
    ) -> None:
        flight, queue = self._flight, self.queue
        expiry, envelope = NO_EXPIRY, message.properties
        if envelope.ttl != NO_TTL and isinstance(envelope, Envelope):
            now = queue.context.clock.now()
            expiry = envelope.expiry_after(now - (entry.arrived or now))
        packet_id = flight.next_id(queue, entry) if qos else 0
        flags |= qos << 1 | (codes.DUP if qos == 1 and entry.redelivered else 0)
        head = flight.writer.head(message, flags, packet_id, expiry, identifiers)
        if not head:
            flight.drop_oversize(queue.place, message)
            self._finish(entry)
            return
        if qos == 1:
            flight.tags[packet_id] = self._hold(entry)
        else:
            self._part_with(entry, qos)
        if qos == 2:
            queue.tie(entry)
            self._hand_to_session(message, packet_id, flags, expiry, identifiers)
        flight.writer.write(head, message.body)

    def _hold(self, entry: Entry) -> int:
        holder = self.holder
        receipts = holder.receipts(self.queue, self)
        receipts.count_delivery(False)
        holder.shared_unacked += 1
        self.unacked += 1
        return holder.record(self.queue, entry, self, receipts, False)

    def _part_with(self, entry: Entry, qos: int) -> None:
        """No ack will take it out of the queue."""
        receipts = self._unacked_receipts
        if receipts is None:
            holder = self.holder
            receipts = Receipts(self.queue, holder.counters, holder.actor, self.tag)
            self._unacked_receipts = receipts
        receipts.count_delivery(qos == 0)
        if qos:
            receipts.note_ack(None)
        self.holder.record(self.queue, entry, self, receipts, True)
        self._finish(entry)

    def _finish(self, entry: Entry) -> None:
        if not self.no_ack:
            self.queue.ack(entry, CONSUMED)

    def _hand_to_session(
        self, message: Message, packet_id: int, flags: int, expiry: int, identifiers: bytes
    ) -> None:
        """It is sent only once that is stored, so after a crash it comes under the same id."""
        envelope = message.properties
        assert isinstance(envelope, Envelope)
        addressed = envelope.addressed(2, flags & codes.RETAIN != 0, expiry, identifiers)
        flight = self._flight
        ticket = flight.device.take_over(
            packet_id, Message(message.address, addressed, message.body)
        )
        if ticket is None and self.queue.durable:  # A shared queue must not offer it again.
            ticket = self.queue.context.journal.messages.ticket()
        flight.wire.outlet.wait_for(ticket)

    def announce_cancel(self) -> None:
        """MQTT cannot end one subscription, and a client that is not told would wait for ever."""
        wire = self._flight.wire
        error = ConnectionForced(f"{self.queue.label} was deleted, or may no longer be read")
        wire.loop.call_soon(wire.disconnect, error)

    def ended(self) -> None:
        self.tell("deleted")

    def tell(self, how: str) -> None:
        traffic.consumer_changed(self._flight.device.vhost.events, how, self.holder.actor, 0, self)
