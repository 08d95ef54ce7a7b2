"""A stream's consumer groups, and the entries that their members have yet to acknowledge."""

from collections.abc import Callable
from typing import Final, cast

from sortedcontainers import SortedDict, SortedList

from leveret.core.keys import rows
from leveret.core.keys.database import Key
from leveret.core.keys.idleness import IdleOrder

MOST_DELIVERIES: Final = 2**63 - 1
# The times of released entries count up from here, so they are the longest idle, and in order.
LONG_AGO: Final = -(2**63)


class Member:
    def __init__(self, stream: Key, name: bytes, seen: int, number: int) -> None:
        self.name = name
        self.seen = seen
        self.active = -1  # When it last got anything.
        self.pending: SortedList[int] = SortedList()
        self.number = number
        self.prefix = rows.numbered_name(stream.id, rows.PENDING, number)


class Pending:
    __slots__ = ("deliveries", "member", "time")

    def __init__(self, member: Member, time: int, deliveries: int) -> None:
        self.member = member
        self.time = time
        self.deliveries = deliveries

    def is_released(self) -> bool:
        return self.time < 0


class Group:
    """Each `save` stores the part that has changed."""

    def __init__(self, stream: Key, name: bytes, number: int, numbers: Callable[[], int]) -> None:
        self.name = name
        self.last_id = 0
        self.entries_read: int | None = None
        self.members: dict[bytes, Member] = {}
        self.pending: SortedDict[int, Pending] = SortedDict()
        self.last_release = LONG_AGO
        self._nobody: Member | None = None
        self._idle_order: IdleOrder | None = None
        self._stream = stream
        self._number = number
        self._new_number = numbers

    def save(self) -> None:
        value = rows.group_value(self.last_id, self.entries_read, self.name)
        self._put(rows.numbered_name(self._stream.id, rows.GROUP, self._number), value)

    def member(self, name: bytes, now: int) -> Member:
        """It joins if it is new, and counts as seen. Being seen is not worth a write."""
        member = self.members.get(name)
        if member is None:
            member = self._add_member(name, now, -1)
            self._stream.announce("xgroup-createconsumer")
        member.seen = now
        return member

    def _add_member(self, name: bytes, seen: int, active: int) -> Member:
        member = self.members[name] = Member(self._stream, name, seen, self._new_number())
        member.active = active
        self.save_member(member)
        return member

    def nobody(self) -> Member:
        """It holds the entries that have been released, under the group's own number."""
        nobody = self._nobody = self._nobody or Member(self._stream, b"", 0, self._number)
        return nobody

    def count_released(self) -> int:
        return 0 if self._nobody is None else len(self._nobody.pending)

    def save_member(self, member: Member) -> None:
        value = rows.member_value(self._number, member.seen, member.active, member.name)
        self._put(rows.numbered_name(self._stream.id, rows.MEMBER, member.number), value)

    def remove_member(self, member: Member) -> None:
        if len(member.pending) * 8 < len(self.pending):
            for entry_id in member.pending:
                del self.pending[entry_id]
        else:
            others = self._as_assigned() if len(member.pending) < len(self.pending) else []
            self.pending = SortedDict([pair for pair in others if pair[1].member is not member])
        if self._idle_order is not None:
            for entry_id in member.pending:
                self._idle_order.discard(entry_id)
        del self.members[member.name]
        self._remove_fields(member)

    def assign(self, entry_id: int, member: Member, time: int, deliveries: int) -> None:
        old, deliveries = self.pending.get(entry_id), min(deliveries, MOST_DELIVERIES)
        if old is None or old.member is not member:
            self.acknowledge(entry_id)
            member.pending.add(entry_id)
        else:
            del self.pending[entry_id]  # For `_as_assigned`.
        self.pending[entry_id] = Pending(member, time, deliveries)
        if self._idle_order is not None:
            self._idle_order.add(entry_id, time)
        value = rows.PENDING_VALUE.pack(time, deliveries)
        self._put(member.prefix + rows.id_bytes(entry_id), value)

    def release(self, entry_id: int, deliveries: int) -> None:
        self.last_release += 1
        self.assign(entry_id, self.nobody(), self.last_release, deliveries)

    def acknowledge(self, entry_id: int) -> bool:
        if entry_id not in self.pending:
            return False
        member = self.pending.pop(entry_id).member
        member.pending.remove(entry_id)
        if self._idle_order is not None:
            self._idle_order.discard(entry_id)
        self._put(member.prefix + rows.id_bytes(entry_id), None)
        return True

    def idle_order(self) -> IdleOrder:
        if self._idle_order is None:
            times = [(entry_id, pending.time) for entry_id, pending in self._as_assigned()]
            self._idle_order = IdleOrder(self._stream, times)
        return self._idle_order

    def drop_idle_order(self) -> None:
        if self._idle_order is not None:
            self._idle_order.close()
            self._idle_order = None
            self._stream.database.stir(self._stream.name)

    def _as_assigned(self) -> list[tuple[int, Pending]]:
        """Beneath its own order, a SortedDict is a dict, which has that of insertion."""
        return list(dict.items(cast("dict[int, Pending]", self.pending)))

    def copy_to(self, twin: "Group") -> None:
        twin.last_id, twin.entries_read = self.last_id, self.entries_read
        twin.last_release = self.last_release
        twin.save()
        for member in self.members.values():
            twin._add_member(member.name, member.seen, member.active)
        for entry_id, pending in self._as_assigned():
            holder = twin.nobody() if pending.is_released() else twin.members[pending.member.name]
            twin.assign(entry_id, holder, pending.time, pending.deliveries)

    def destroy(self) -> None:
        self.drop_idle_order()
        for member in self.members.values():
            self._remove_fields(member)
        if self._nobody is not None:
            self._remove_fields(self._nobody)
        self._put(rows.numbered_name(self._stream.id, rows.GROUP, self._number), None)

    def _remove_fields(self, member: Member) -> None:
        if len(member.pending) > rows.FEW:
            self._stream.database.track.clear(member.prefix)
        else:
            for entry_id in member.pending:
                self._put(member.prefix + rows.id_bytes(entry_id), None)
        self._put(rows.numbered_name(self._stream.id, rows.MEMBER, member.number), None)

    def _put(self, name: bytes, value: bytes | None) -> None:
        database = self._stream.database
        database.track.put(name, value)
        database.note_unstored(self._stream.name)
