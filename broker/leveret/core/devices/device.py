"""One client id's session. Its subscriptions are the bindings of its two queues."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Final, Protocol

from leveret.core.auth.identity import Identity
from leveret.core.base.empty import EMPTY
from leveret.core.base.message import NEVER, Message
from leveret.core.base.scheduler import Task
from leveret.core.devices.records import RECEIVED, SENDING, SESSION, packed, unpacked
from leveret.core.devices.replay import Replay
from leveret.core.log.batch import Record, definition_key
from leveret.core.log.ticket import Ticket
from leveret.core.vhost import Vhost

FOREVER: Final = 0xFFFFFFFF
QUEUE_PREFIX: Final = "mqtt-subscription-"


def queue_name(client_id: str, qos: int) -> str:
    """QoS 2 shares the queue of QoS 1."""
    return f"{QUEUE_PREFIX}{client_id}qos{min(qos, 1)}"


class Occupant(Protocol):
    """A session's connection."""

    def is_catching_up(self) -> bool: ...
    def when_caught_up(self, callback: Callable[[], None]) -> None: ...
    def evict(self) -> None: ...


class Will:
    __slots__ = ("delay", "identity", "message")

    def __init__(self, message: Message, delay: int, identity: Identity) -> None:
        self.message = message
        self.delay = delay  # In seconds.
        self.identity = identity


class Device:
    __slots__ = (
        "_serial", "client_id", "expiry", "generation", "is_stored", "last_id", "left_at", "marks",
        "occupant", "queues_made", "received", "replays", "sending", "sending_bytes", "shares",
        "task", "user", "vhost", "will",
    )  # fmt: skip

    def __init__(self, vhost: Vhost, client_id: str) -> None:
        self.vhost = vhost
        self.client_id = client_id
        self.user: str | None = None  # Of its last connection, unless an older release stored it.
        self.expiry = 0  # In seconds.
        self.is_stored = False
        self.generation = 0  # Tells its records of QoS 2 from any that an earlier session left.
        self.queues_made = 0  # A bit for each of the two.
        self.occupant: Occupant | None = None
        self.left_at = NEVER
        self.task: Task | None = None  # While it has none.
        self.will: Will | None = None
        self.shares: dict[str, int] = EMPTY  # By queue, the options of its shared subscriptions.
        self.replays: dict[str, Replay] = EMPTY  # By binding key.
        self.last_id = 0
        # The packet ids of QoS 1 messages that went back to their queues, for when they return.
        self.marks: dict[str, int] = EMPTY
        # QoS 2, by packet id: what it has published and not released, and what it is being sent.
        # Of the latter, one that it has received is None until it is complete.
        self.received: dict[int, None] = EMPTY
        self.sending: dict[int, Message | None] = EMPTY
        self.sending_bytes = 0
        self._serial = 0

    def save(self) -> Ticket | None:
        self.is_stored = self.is_stored or self.expiry > 0
        if not self.is_stored:
            return None
        self.generation = self.generation or secrets.randbits(48)
        record: Record = {
            "user": self.user,
            "generation": self.generation,
            "queues_made": self.queues_made,
            "expiry": self.expiry,
            "left_at": None if self.left_at == NEVER else self.left_at,
            "shares": dict(self.shares),
            "last_id": self.last_id,
            "marks": dict(self.marks),
        }
        if (will := self.will) is not None:
            record["will"] = packed(will.message) | {"delay": will.delay, "by": will.identity.name}
            if will.identity.is_judged_outside:
                record["will"]["identity"] = replace(will.identity, secret=None).to_note()
        return self.vhost.journal.topology.define(definition_key(SESSION, self.client_id), record)

    def recover(self, record: Record) -> None:
        self.is_stored, self.expiry, self.last_id = True, record["expiry"], record["last_id"]
        self.generation, self.queues_made = record["generation"], record["queues_made"]
        self.user = record.get("user")
        self.left_at = NEVER if record["left_at"] is None else record["left_at"]
        self.shares, self.marks = dict(record["shares"]) or EMPTY, dict(record["marks"]) or EMPTY
        if (will := record.get("will")) is not None:
            identity = Identity.from_note(will.get("identity") or {"name": will["by"]})
            self.will = Will(unpacked(will), will["delay"], identity)

    def recover_received(self, packet_id: int) -> None:
        self.received = self.received or {}
        self.received[packet_id] = None

    def recover_sending(self, packet_id: int, record: Record) -> None:
        self.sending = self.sending or {}
        message = self.sending[packet_id] = unpacked(record) if "message" in record else None
        self.sending_bytes += 0 if message is None else len(message.body)
        self._serial = record["serial"]

    def erase(self) -> None:
        if not self.is_stored:
            return
        self.release_all()
        for packet_id in list(self.sending):
            self.complete(packet_id)
        self.vhost.journal.topology.define(definition_key(SESSION, self.client_id), None)

    def note_queue(self, qos: int) -> None:
        if not self.queues_made & 1 << qos:
            self.queues_made |= 1 << qos
            self.save()

    def is_foreign_to(self, user: str | None) -> bool:
        return self.user is not None and self.user != user

    def ends_at(self) -> int:
        return NEVER if self.expiry == FOREVER else self.left_at + self.expiry * 1000

    def set_replay(self, key: str, replay: Replay) -> None:
        self.stop_replay(key)
        self.replays = self.replays or {}
        self.replays[key] = replay

    def stop_replay(self, key: str) -> None:
        replay = self.replays.pop(key, None)
        if replay is not None:
            replay.stop()

    # QoS 2 from the client.

    def receive(self, packet_id: int) -> Ticket | None:
        """Call in the same event as the publish, so that both are stored or neither."""
        self.recover_received(packet_id)
        return self._store(RECEIVED, packet_id, {})

    def release(self, packet_id: int) -> Ticket | None:
        del self.received[packet_id]
        return self._store(RECEIVED, packet_id, None)

    def release_all(self) -> None:
        for packet_id in list(self.received):
            self.release(packet_id)

    # QoS 2 to the client.

    def take_over(self, packet_id: int, message: Message) -> Ticket | None:
        """It has just left its queue, and that removal is tied."""
        self.sending = self.sending or {}
        self.sending[packet_id] = message
        self.sending_bytes += len(message.body)
        if not self.is_stored:
            return None
        self.vhost.journal.unwritten += message.weight()
        return self._store_sending(packet_id, packed(message))

    def let_go(self, packet_id: int) -> Ticket | None:
        """The client has the message."""
        self._forget(packet_id)
        self.sending[packet_id] = None
        return self._store_sending(packet_id, {})

    def complete(self, packet_id: int) -> None:
        self._forget(packet_id)
        self._store(SENDING, packet_id, None)

    def pending(self) -> Ticket | None:
        """Covers every step of QoS 2 so far."""
        return self.vhost.journal.messages.latest() if self.is_stored else None

    def _forget(self, packet_id: int) -> None:
        message = self.sending.pop(packet_id)
        self.sending_bytes -= 0 if message is None else len(message.body)

    def _store_sending(self, packet_id: int, record: Record) -> Ticket | None:
        self._serial += 1
        return self._store(SENDING, packet_id, record | {"serial": self._serial})

    def _store(self, kind: str, packet_id: int, record: Record | None) -> Ticket | None:
        if not self.is_stored:
            return None
        key = definition_key(kind, self.client_id, str(packet_id))
        marked = None if record is None else record | {"generation": self.generation}
        return self.vhost.journal.messages.define(key, marked)
