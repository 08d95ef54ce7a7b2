"""A stream's consumer groups, and the entries that their members have yet to acknowledge."""

from sortedcontainers import SortedDict

from leveret.core.keys.database import Key
from leveret.core.log.batch import Record, definition_key
from leveret.core.log.records import Records


class Member:
    def __init__(self, name: bytes, seen: int) -> None:
        self.name = name
        self.seen = seen
        self.active = -1  # When it last got anything.
        self.pending: SortedDict[int, Pending] = SortedDict()


class Pending:
    __slots__ = ("deliveries", "member", "time")

    def __init__(self, member: Member, time: int, deliveries: int) -> None:
        self.member = member
        self.time = time
        self.deliveries = deliveries


class Group:
    """Each `save` stores the part that has changed."""

    def __init__(self, stream: Key, name: bytes) -> None:
        self.name = name
        self.last_id = 0
        self.entries_read: int | None = None
        self.members: dict[bytes, Member] = {}
        self.pending: SortedDict[int, Pending] = SortedDict()
        self._stream = stream
        self._scope = stream.uid, name.hex()

    def save(self) -> None:
        self._store("group", "", {"last_id": self.last_id, "entries_read": self.entries_read})

    def member(self, name: bytes, now: int) -> Member:
        """It joins if it is new, and counts as seen. Being seen is not worth a write."""
        member = self.members.get(name)
        if member is None:
            member = self.members[name] = Member(name, now)
            self.save_member(member)
        member.seen = now
        return member

    def save_member(self, member: Member) -> None:
        self._store("member", member.name.hex(), {"seen": member.seen, "active": member.active})

    def remove_member(self, member: Member) -> None:
        for entry_id in list(member.pending):
            self.acknowledge(entry_id)
        del self.members[member.name]
        self._store("member", member.name.hex(), None)

    def assign(self, entry_id: int, member: Member, time: int, deliveries: int) -> None:
        old = self.pending.get(entry_id)
        if old is not None:
            del old.member.pending[entry_id]
        self.pending[entry_id] = member.pending[entry_id] = Pending(member, time, deliveries)
        self._store(
            "pending",
            str(entry_id),
            {"member": member.name.hex(), "time": time, "deliveries": deliveries},
        )

    def acknowledge(self, entry_id: int) -> bool:
        pending = self.pending.pop(entry_id, None)
        if pending is not None:
            del pending.member.pending[entry_id]
            self._store("pending", str(entry_id), None)
        return pending is not None

    def destroy(self) -> None:
        for member in list(self.members.values()):
            self.remove_member(member)
        self._store("group", "", None)

    def _store(self, kind: str, name: str, record: Record | None) -> None:
        stream = self._stream
        stream.journal.keys.define(definition_key(kind, *self._scope, name), record)
        stream.database.note_unstored(stream.name)


def recover_groups(stream: Key, records: Records) -> dict[bytes, Group]:
    groups: dict[bytes, Group] = {}
    for (group_hex, _), record in records.under("group", stream.uid):
        group = Group(stream, bytes.fromhex(group_hex))
        group.last_id, group.entries_read = record["last_id"], record["entries_read"]
        groups[group.name] = group
    for (group_hex, member_hex), record in records.under("member", stream.uid):
        member = Member(bytes.fromhex(member_hex), record["seen"])
        member.active = record["active"]
        groups[bytes.fromhex(group_hex)].members[member.name] = member
    for (group_hex, entry_id), record in records.under("pending", stream.uid):
        group = groups[bytes.fromhex(group_hex)]
        member = group.members[bytes.fromhex(record["member"])]
        pending = Pending(member, record["time"], record["deliveries"])
        group.pending[int(entry_id)] = member.pending[int(entry_id)] = pending
    return groups
