"""Rebuilds a vhost's keys from their fields."""

from typing import Final

from leveret.core.keys import rows
from leveret.core.keys.database import Database, Key
from leveret.core.keys.groups import Group, Member, Pending
from leveret.core.keys.hashes import Hash
from leveret.core.keys.keyspace import Keyspace
from leveret.core.keys.lists import List
from leveret.core.keys.members import Set
from leveret.core.keys.rows import KEY_ID_BYTES, NUMBER_BYTES, number_in
from leveret.core.keys.sorted_sets import SortedSet
from leveret.core.keys.streams import Stream
from leveret.core.keys.strings import String
from leveret.core.log.log import Log
from leveret.core.log.records import Records

_REST: Final = KEY_ID_BYTES + 1
_ENTRY_ID: Final = _REST + NUMBER_BYTES
_IN_MEMORY: Final[dict[str, type[String | Hash | Set | SortedSet]]] = {
    "string": String, "hash": Hash, "set": Set, "zset": SortedSet,
}  # fmt: skip

Field = tuple[bytes, bytes]


class Groups:
    """Those of one stream. Groups come before members, and those before what they hold."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._groups: dict[bytes, Group] = {}
        self._members: dict[bytes, tuple[Group, Member, dict[int, Pending]]] = {}

    def add(self, name: bytes, value: bytes) -> None:
        letter, number, stream = name[KEY_ID_BYTES:_REST], name[_REST:_ENTRY_ID], self._stream
        if letter == rows.PENDING:
            if number not in self._members:
                self._members[number] = self._groups[number], self._groups[number].nobody(), {}
            group, member, pending = self._members[number]
            time, deliveries = rows.PENDING_VALUE.unpack(value)
            pending[number_in(name[_ENTRY_ID:])] = Pending(member, time, deliveries)
            if time < 0:
                group.last_release = max(group.last_release, time)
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
    logs, fields = keyspace.recover_logs(records), records.fields
    fields.reverse()
    while fields:  # What each took is used for the next.
        name, value = fields.pop()
        head: tuple[int, int, int, int] = rows.KEY_HEAD.unpack_from(value)
        kind, number, expires, name_size = head
        end, own = rows.KEY_HEAD.size + name_size, _take_fields_of(name, fields)
        place = databases[number], value[rows.KEY_HEAD.size : end], number_in(name)
        key: Key
        if rows.KINDS[kind] == "list":
            key = _recover_list(List(*place), value[end:], own, logs)
        elif rows.KINDS[kind] == "stream":
            key = _recover_stream(Stream(*place), value[end:], own, records)
        else:
            key = value_key = _IN_MEMORY[rows.KINDS[kind]](*place)
            value_key.recover(value[end:], own[::-1])
        key.database.add(key, False)
        key.expire_at(expires)
    keyspace.journal.unwritten = 0  # Putting members back has counted them.


def _take_fields_of(key_name: bytes, fields: list[Field]) -> list[Field]:
    """Like those that they are taken from, they are in reverse."""
    own = []
    while fields and fields[-1][0].startswith(key_name):
        own.append(fields.pop())
    own.reverse()
    return own


def _recover_list(key: List, tail: bytes, fields: list[Field], logs: dict[int, Log]) -> Key:
    key.recover_packed(tail)
    while fields:
        name, value = fields.pop()
        key.recover_block(number_in(name[_REST:]), value, logs)
    return key


def _recover_stream(key: Stream, tail: bytes, fields: list[Field], records: Records) -> Key:
    key.recover(tail, records)
    groups = Groups(key)
    while fields:
        name, value = fields.pop()
        if name[KEY_ID_BYTES:_REST] == rows.RECEIPT:
            key.idempotency().recover(number_in(name[_REST:]), value)
        else:
            groups.add(name, value)
    groups.finish()
    return key
