"""A stream's consumer groups, and the entries that their members have yet to acknowledge."""

from collections.abc import Callable
from typing import Final

from sortedcontainers import SortedDict, SortedList

from leveret.core.keys import rows
from leveret.core.keys.database import Key

# A member that leaves with more pending entries than this has them removed all at once.
FEW: Final = 1000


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


class Group:
    """Each `save` stores the part that has changed."""

    def __init__(self, stream: Key, name: bytes, number: int, numbers: Callable[[], int]) -> None:
        self.name = name
        self.last_id = 0
        self.entries_read: int | None = None
        self.members: dict[bytes, Member] = {}
        self.pending: SortedDict[int, Pending] = SortedDict()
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
            member = Member(self._stream, name, now, self._new_number())
            self.members[name] = member
            self.save_member(member)
        member.seen = now
        return member

    def save_member(self, member: Member) -> None:
        value = rows.member_value(self._number, member.seen, member.active, member.name)
        self._put(rows.numbered_name(self._stream.id, rows.MEMBER, member.number), value)

    def remove_member(self, member: Member) -> None:
        if len(member.pending) * 8 < len(self.pending):
            for entry_id in member.pending:
                del self.pending[entry_id]
        else:
            others = self.pending.items() if len(member.pending) < len(self.pending) else ()
            self.pending = SortedDict([pair for pair in others if pair[1].member is not member])
        del self.members[member.name]
        self._remove_fields(member)

    def assign(self, entry_id: int, member: Member, time: int, deliveries: int) -> None:
        old = self.pending.get(entry_id)
        if old is None or old.member is not member:
            self.acknowledge(entry_id)
            member.pending.add(entry_id)
        self.pending[entry_id] = Pending(member, time, deliveries)
        value = rows.PENDING_VALUE.pack(time, deliveries)
        self._put(member.prefix + rows.id_bytes(entry_id), value)

    def acknowledge(self, entry_id: int) -> bool:
        if entry_id not in self.pending:
            return False
        member = self.pending.pop(entry_id).member
        member.pending.remove(entry_id)
        self._put(member.prefix + rows.id_bytes(entry_id), None)
        return True

    def destroy(self) -> None:
        for member in self.members.values():
            self._remove_fields(member)
        self._put(rows.numbered_name(self._stream.id, rows.GROUP, self._number), None)

    def _remove_fields(self, member: Member) -> None:
        if len(member.pending) > FEW:
            self._stream.database.track.clear(member.prefix)
        else:
            for entry_id in member.pending:
                self._put(member.prefix + rows.id_bytes(entry_id), None)
        self._put(rows.numbered_name(self._stream.id, rows.MEMBER, member.number), None)

    def _put(self, name: bytes, value: bytes | None) -> None:
        database = self._stream.database
        database.track.put(name, value)
        database.note_unstored(self._stream.name)
