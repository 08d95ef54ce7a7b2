"""A client's subscriptions: bindings to its two queues, and the queues that it shares."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Final

from leveret.core.auth.verdicts import ask_together
from leveret.core.base.errors import AccessRefused, BrokerError, PreconditionFailed
from leveret.core.base.table import Table
from leveret.core.base.text import SHORT_STRING_MAX, to_text
from leveret.core.devices.device import QUEUE_PREFIX, queue_name
from leveret.core.devices.registry import devices_of
from leveret.core.devices.replay import Replay
from leveret.core.mqtt import topics
from leveret.core.mqtt.fields import two_bytes
from leveret.core.mqtt.topics import BadTopic, LongTopic
from leveret.core.queues.queue import Queue
from leveret.core.routing.destination import Binding
from leveret.core.session import Session
from leveret.protocols.mqtt import codes
from leveret.protocols.mqtt.codes import V5, Violation
from leveret.protocols.mqtt.feed import Feed, levels_in
from leveret.protocols.mqtt.flight import Flight
from leveret.protocols.mqtt.options import (
    NO_ARGUMENTS,
    identifier_property,
    lasting,
    to_arguments,
)
from leveret.protocols.mqtt.packets import HANDLING_SHIFT, NO_LOCAL, QOS, packet

MAX_SUBSCRIPTIONS: Final = 10_000
MAX_LEVELS: Final = 100_000  # In all of those. A level is sent as one byte, and takes some 500.
MAX_SHARES: Final = 100
MAX_QOS0_BYTES: Final = 16 * 1024 * 1024
_SHARE: Final = b"$share/"
_OWN_TAGS: Final = ("mqtt-qos0", "mqtt")
_ALWAYS: Final = 0
_IF_NEW: Final = 1


@cache
def _queue_arguments(queue_type: str, max_length: int) -> Table:
    """Queues share them, to save memory."""
    limits = {"x-max-length": max_length, "x-max-length-bytes": MAX_QOS0_BYTES}
    return Table.of({"x-queue-type": queue_type, **(limits if max_length else {})})


class Interests:
    def __init__(self, flight: Flight, session: Session) -> None:
        self.flight = flight
        self._session = session
        self._device = flight.device
        self._settings = flight.wire.settings

    def feeds(self) -> list[Feed]:
        return [each for each in self.flight.holder.consumers.values() if isinstance(each, Feed)]

    def _own_feeds(self) -> list[Feed]:
        found = [self.flight.holder.consumers.get(tag) for tag in _OWN_TAGS]
        return [each for each in found if isinstance(each, Feed)]

    def _binding_for(self, key: str) -> Binding | None:
        for feed in self._own_feeds():
            if key in feed.filters:
                return feed.filters[key]
        return None

    def resume(self) -> None:
        """Those of a session that was present."""
        queues, device = self._session.vhost.queues, self._device
        for qos in (0, 1):
            queue = queues.get(queue_name(device.client_id, qos))
            if queue is not None:
                feed = self._feed(queue, _OWN_TAGS[qos], qos)
                for binding in self._own_bindings(queue):
                    feed.add_filter(binding)
        for name, options in list(device.shares.items()):
            if name in queues:
                feed = self._feed(queues[name], name, 1)
                for binding in self._own_bindings(queues[name])[:1]:
                    feed.share(binding, options)
        self.flight.resend()
        for feed in self.feeds():
            feed.queue.resume(feed)

    def _own_bindings(self, queue: Queue) -> list[Binding]:
        return [each for each in queue.live_incoming() if each.source == self._settings.exchange]

    def _feed(self, queue: Queue, tag: str, qos: int) -> Feed:
        feed = self.flight.holder.consumers.get(tag)
        if isinstance(feed, Feed):
            return feed
        if queue.type == "stream":
            raise PreconditionFailed(f"{queue.label} is a stream")
        feed = Feed(self.flight, queue, tag, qos)
        self.flight.holder.subscribe(feed)
        feed.tell("created")
        self.flight.wire.outlet.wait_for(queue.delivery_ticket())
        return feed

    # Subscribing.

    def subscribe(self, packet_id: int, wanted: list[tuple[bytes, int]]) -> None:
        wire = self.flight.wire
        reasons: list[int] = []
        replays: list[Replay] = []
        fatal: BrokerError | None = None
        self._foresee([partial(self._foresee_adding, *each) for each in wanted])
        for topic_filter, options in wanted:
            if fatal is not None:
                reasons.append(reasons[-1])
                continue
            try:
                replays += self._add(topic_filter, options)
                reasons.append(options & QOS)
            except (BadTopic, LongTopic) as error:
                wire.warn_of("a subscription was refused", error)
                reasons.append(codes.BAD_FILTER)
            except BrokerError as error:
                reasons.append(codes.reason_for(error))
                if reasons[-1] == codes.PROTOCOL_ERROR:
                    raise
                if isinstance(error, AccessRefused) and self._settings.disconnect_on_unauthorized:
                    fatal = error
                else:
                    wire.warn_of("a subscription was refused", error)
        if wire.version != V5:
            reasons = [min(reason, codes.FAILURE) for reason in reasons]
        self._answer(codes.SUBACK, packet_id, reasons)
        if fatal is not None:
            raise fatal
        for feed in self.feeds():
            feed.queue.resume(feed)
        for replay in replays:
            replay.start(len(replays))

    def _foresee(self, checks: Iterable[Callable[[], None]]) -> None:
        """Raises Undecided now, rather than between two filters of a packet."""
        if self._session.is_judged_outside:
            ask_together(checks)

    def _foresee_adding(self, topic_filter: bytes, options: int) -> None:
        with suppress(BadTopic, LongTopic):
            shared, key = self._parse(topic_filter)
            name = shared or queue_name(self._device.client_id, min(options & QOS, 1))
            self._session.foresee_subscribing(name, self._settings.exchange, key)
            self._foresee_removing(topic_filter)

    def _foresee_removing(self, topic_filter: bytes) -> None:
        with suppress(BadTopic, LongTopic):
            shared, key = self._parse(topic_filter)
            if not shared and (old := self._binding_for(key)) is not None:
                self._session.require_binding(old.source, "queue", old.destination.name, key)

    def _answer(self, first: int, packet_id: int, reasons: list[int]) -> None:
        """Nothing overtakes it. For a session that is kept, it follows the commit."""
        outlet, listed = self.flight.wire.outlet, b"\0" if self.flight.wire.version == V5 else b""
        if self._device.is_stored or self._device.shares:
            outlet.wait_for(self._session.vhost.journal.topology.latest())
        outlet.send(packet(first, two_bytes(packet_id) + listed + bytes(reasons)))

    def _add(self, topic_filter: bytes, asked: int) -> list[Replay]:
        shared, key = self._parse(topic_filter)
        options, session, device = lasting(asked), self._session, self._device
        if shared:
            self._join(shared, key, options)
            return []
        old, qos = self._binding_for(key), min(options & QOS, 1)
        if old is None:
            self._require_room_for(key)
        queue = self._queue_for(queue_name(device.client_id, qos), key, qos, device.expiry > 0)
        device.note_queue(qos)
        feed = self._feed(queue, _OWN_TAGS[qos], qos)
        binding = self._bind(queue, key, to_arguments(options))
        if old is not None and old.identity != binding.identity:
            self._unbind(old)
        feed.add_filter(binding)
        handling, retained = asked >> HANDLING_SHIFT & 3, devices_of(session.vhost).retained
        if not (retained.by_key and (handling == _ALWAYS or (handling == _IF_NEW and not old))):
            return []
        exchange = session.vhost.exchange(self._settings.exchange)
        replay = Replay(
            retained.matching(key), session, exchange, queue, options & QOS,
            identifier_property(options),
        )  # fmt: skip
        device.set_replay(key, replay)
        return [replay]

    def _require_room_for(self, key: str) -> None:
        feeds = self._own_feeds()
        if sum([len(feed.filters) for feed in feeds]) >= MAX_SUBSCRIPTIONS:
            text = f"a session has at most {MAX_SUBSCRIPTIONS} subscriptions"
            raise Violation(codes.QUOTA_EXCEEDED, text)
        if sum([feed.levels for feed in feeds]) + levels_in(key) > MAX_LEVELS:
            text = f"the filters of a session have at most {MAX_LEVELS} levels in all"
            raise Violation(codes.QUOTA_EXCEEDED, text)

    def _parse(self, topic_filter: bytes) -> tuple[str, str]:
        """The name of the queue if it is shared, and the binding key."""
        name = b""
        if topic_filter.startswith(_SHARE):
            name = QUEUE_PREFIX.encode() + topic_filter[len(_SHARE) :] + b"-shared"
            group, _, topic_filter = topic_filter[len(_SHARE) :].partition(b"/")
            if not group or b"+" in group or b"#" in group or b"\n" in name or b"\r" in name:
                raise BadTopic("a shared subscription is one line: $share/NAME/FILTER")
            if len(name) > SHORT_STRING_MAX:
                raise LongTopic("a shared subscription is too long for the name of its queue")
        topics.check_filter(topic_filter)
        return to_text(name), to_text(topics.key_of(topic_filter, self._settings.sparkplug))

    def _join(self, name: str, key: str, options: int) -> None:
        device = self._device
        if options & NO_LOCAL:
            raise Violation(codes.PROTOCOL_ERROR, "a shared subscription cannot be no-local")
        if name not in device.shares and len(device.shares) >= MAX_SHARES:
            text = f"a session has at most {MAX_SHARES} shared subscriptions"
            raise Violation(codes.QUOTA_EXCEEDED, text)
        queue = self._queue_for(name, key, 1, True)
        devices_of(device.vhost).join_share(device, name, options)
        binding = self._bind(queue, key, NO_ARGUMENTS)
        self._feed(queue, name, 1).share(binding, options)

    def _queue_for(self, name: str, key: str, qos: int, is_kept: bool) -> Queue:
        """Every permission is checked first, so that a refusal leaves no queue behind."""
        session, settings = self._session, self._settings
        session.require("write", "queue", name)
        session.require("read", "queue", name)
        session.require("read", "exchange", settings.exchange)
        session.require_topic("read", session.vhost.exchange(settings.exchange), key)
        if name in session.vhost.queues:
            return session.readable_queue(name)
        queue_type = settings.queue_type if qos and is_kept else "classic"
        arguments = _queue_arguments(queue_type, 0 if qos else settings.max_qos0_backlog)
        return session.declare_queue(name, is_kept, not is_kept, False, arguments)[0]

    def _bind(self, queue: Queue, key: str, arguments: Table) -> Binding:
        exchange = self._session.vhost.exchange(self._settings.exchange)
        self._session.bind(exchange.name, "queue", queue.name, key, arguments)
        return exchange.bindings[Binding(exchange, queue, key, arguments).identity]

    def _unbind(self, binding: Binding) -> None:
        name = binding.destination.name
        self._session.unbind(binding.source, "queue", name, binding.key, binding.arguments)
        for feed in self._own_feeds():
            if feed.queue is binding.destination:
                feed.remove_filter(binding.key)

    # Unsubscribing.

    def unsubscribe(self, packet_id: int, filters: list[bytes]) -> None:
        reasons: list[int] = []
        self._foresee([partial(self._foresee_removing, each) for each in filters])
        for topic_filter in filters:
            try:
                reasons.append(
                    codes.SUCCESS if self._remove(topic_filter) else codes.NO_SUBSCRIPTION
                )
            except (BadTopic, LongTopic):
                reasons.append(codes.BAD_FILTER)
            except AccessRefused as error:
                if self.flight.wire.version != V5:
                    raise
                self.flight.wire.warn_of("unsubscribing was refused", error)
                reasons.append(codes.NOT_AUTHORIZED)
        self._answer(codes.UNSUBACK, packet_id, reasons if self.flight.wire.version == V5 else [])

    def _remove(self, topic_filter: bytes) -> bool:
        shared, key = self._parse(topic_filter)
        device = self._device
        if shared in device.shares:
            self.flight.holder.cancel(shared)
            devices_of(device.vhost).leave_share(device, shared)
            device.save()
            return True
        binding = None if shared else self._binding_for(key)
        if binding is None:
            return False
        self._unbind(binding)
        device.stop_replay(key)
        return True
