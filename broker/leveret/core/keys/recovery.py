"""Rebuilds a vhost's lists and streams from their fields."""

from typing import Final

from leveret.core.keys import rows
from leveret.core.keys.database import Database, Key
from leveret.core.keys.groups import Group, Member, Pending
from leveret.core.keys.keyspace import Keyspace
from leveret.core.keys.lists import List
from leveret.core.keys.rows import KEY_ID_BYTES, NUMBER_BYTES, number_in
from leveret.core.keys.streams import Stream
from leveret.core.log.records import Records

_REST: Final = KEY_ID_BYTES + 1
_ENTRY_ID: Final = _REST + NUMBER_BYTES


class Groups:
    """Those of one stream. Groups come before members, and those before what they hold."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._groups: dict[bytes, Group] = {}
        self._members: dict[bytes, tuple[Group, Member, dict[int, Pending]]] = {}

    def add(self, name: bytes, value: bytes) -> None:
        letter, number, stream = name[KEY_ID_BYTES:_REST], name[_REST:_ENTRY_ID], self._stream
        if letter == rows.PENDING:
            _, member, pending = self._members[number]
            time, deliveries = rows.PENDING_VALUE.unpack(value)
            pending[number_in(name[_ENTRY_ID:])] = Pending(member, time, deliveries)
            return
        stream.last_number = max(stream.last_number, number_in(number))
        if letter == rows.GROUP:
            last_id, entries_read = rows.GROUP_HEAD.unpack_from(value)
            group = stream.add_group(value[rows.GROUP_HEAD.size :], number_in(number))
            group.last_id = number_in(last_id)
            group.entries_read = None if entries_read < 0 else entries_read
            self._groups[number] = group
        else:
            group_number, seen, active = rows.MEMBER_HEAD.unpack_from(value)
            group = self._groups[group_number]
            member = Member(stream, value[rows.MEMBER_HEAD.size :], seen, number_in(number))
            group.members[member.name], member.active = member, active
            self._members[number] = group, member, {}

    def finish(self) -> None:
        """Sorting once is far cheaper than keeping order all along."""
        by_group: dict[Group, dict[int, Pending]] = {}
        for group, member, pending in self._members.values():
            member.pending.update(pending)
            if by_group.setdefault(group, pending) is not pending:
                by_group[group].update(pending)
        for group, pending in by_group.items():
            group.pending.update(pending)


def recover_keys(keyspace: Keyspace, databases: list[Database], records: Records) -> None:
    logs = keyspace.recover_logs(records)
    key: Key | None = None
    groups: list[Groups] = []
    fields = records.fields
    fields.reverse()
    while fields:  # What each took is used for the next.
        name, value = fields.pop()
        if len(name) == KEY_ID_BYTES:
            key = _recover_key(databases, records, number_in(name), value)
            if isinstance(key, Stream):
                groups.append(Groups(key))
        elif isinstance(key, List):
            key.recover_block(number_in(name[_REST:]), value, logs)
        else:
            groups[-1].add(name, value)
    while groups:
        groups.pop().finish()


def _recover_key(databases: list[Database], records: Records, key_id: int, value: bytes) -> Key:
    head: tuple[int, int, int, int] = rows.KEY_HEAD.unpack_from(value)
    kind, number, expires, name_size = head
    database, end = databases[number], rows.KEY_HEAD.size + name_size
    name, tail = value[rows.KEY_HEAD.size : end], value[end:]
    key: List | Stream
    if rows.KINDS[kind] == "list":
        key = List(database, name, key_id)
        key.recover_packed(tail)
    else:
        key = Stream(database, name, key_id)
        key.recover(tail, records)
    database.add(key)
    key.expire_at(expires)
    return key
