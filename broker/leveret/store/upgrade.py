"""Turns format 1's records of Redis keys into format 2's fields. No chunk is rewritten."""

import json
from contextlib import suppress

from leveret.core.base.message import NEVER
from leveret.core.keys import rows
from leveret.core.log.batch import Record
from leveret.core.log.chunk import unpack
from leveret.store.checksums import check_definition, checked_chunk, field_row
from leveret.store.errors import Damaged
from leveret.store.statements import Row, Statements

# Each after those that it refers to.
KINDS = ("block", "key", "group", "member", "pending")
ROWS_AT_ONCE = 5000


def convert_keys(sql: Statements) -> None:
    """Call it in the transaction that makes the new tables and raises the version."""
    for (scope,) in sql.rows("SELECT DISTINCT scope FROM definitions"):
        Conversion(sql, scope).run()


class Conversion:
    def __init__(self, sql: Statements, scope: str) -> None:
        self._sql = sql
        self._scope = scope
        self._logs: dict[str, int] = {}
        self._blocks: dict[str, list[Record]] = {}
        self._numbers: dict[tuple[str, ...], int] = {}
        self._fields: list[Row] = []

    def run(self) -> None:
        sql, scope = self._sql, self._scope
        self._logs = dict(sql.rows("SELECT owner, id FROM logs WHERE scope = ?", [scope]))
        for kind in KINDS:
            which, values = "definitions WHERE scope = ? AND key LIKE ?", [scope, f'["{kind}", %']
            cursor = sql.execute(f"SELECT key, record, checksum FROM {which}", values)
            while found := cursor.fetchmany(ROWS_AT_ONCE):
                for key, record, checksum in found:
                    check_definition(scope, key, record, checksum)
                    getattr(self, f"_{kind}")(json.loads(record), *json.loads(key)[1:])
                sql.upsert("fields", self._fields)
                self._fields = []
            sql.execute(f"DELETE FROM {which}", values)

    def _put(self, name: bytes, value: bytes) -> None:
        self._fields.append(field_row(self._scope, name, value))

    def _block(self, record: Record, uid: str, _: str) -> None:
        self._blocks.setdefault(uid, []).append(record)

    def _key(self, record: Record, uid: str) -> None:
        key_id, name = int(uid, 16), bytes.fromhex(record["name"])
        if record["kind"] == "list":
            tail = self._convert_list(key_id, self._blocks.pop(uid))
        else:
            tail = rows.stream_tail(record["last_id"], record["max_deleted_id"], record["added"])
        value = rows.key_value(record["kind"], record["database"], record["expires"], name, tail)
        self._put(rows.key_name(key_id), value)

    def _convert_list(self, key_id: int, blocks: list[Record]) -> bytes:
        """Each had a log of its own, which it keeps unless it is tiny."""
        log = self._logs[rows.stream_owner(key_id)]
        if len(blocks) == 1 and _stored_size(blocks[0]) <= rows.INLINE_BYTES:
            with suppress(Damaged):  # Whoever reads the list is then told.
                return self._take_out(log, blocks[0]["seq"])
        self._sql.execute("UPDATE logs SET owner = ? WHERE id = ?", [rows.LISTS_OWNER, log])
        for block in blocks:
            position = rows.FIRST_POSITION + block["position"] * rows.POSITION_STEP
            head = log, block["seq"], _stored_size(block), 0, block["count"], block["size"]
            self._put(rows.block_name(key_id, position), rows.BLOCK_HEAD.pack(*head))
        return b""

    def _take_out(self, log: int, seq: int) -> bytes:
        query = "SELECT * FROM chunks WHERE log = ? AND end_seq > ? ORDER BY end_seq LIMIT 1"
        for row in self._sql.rows(query, [log, seq]):
            for entry in unpack(checked_chunk(*row), False, seq, seq + 1):
                self._sql.execute("DELETE FROM logs WHERE id = ?", [log])
                self._sql.upsert("settled", [(log, 0, NEVER)])
                return entry.message.body
        raise Damaged

    def _group(self, record: Record, uid: str, group: str, _: str) -> None:
        number = self._numbers[uid, group] = len(self._numbers) + 1
        value = rows.group_value(record["last_id"], record["entries_read"], bytes.fromhex(group))
        self._put(rows.numbered_name(int(uid, 16), rows.GROUP, number), value)

    def _member(self, record: Record, uid: str, group: str, member: str) -> None:
        number = self._numbers[uid, group, member] = len(self._numbers) + 1
        value = rows.member_value(
            self._numbers[uid, group], record["seen"], record["active"], bytes.fromhex(member)
        )
        self._put(rows.numbered_name(int(uid, 16), rows.MEMBER, number), value)

    def _pending(self, record: Record, uid: str, group: str, entry_id: str) -> None:
        number = self._numbers[uid, group, record["member"]]
        self._put(
            rows.numbered_name(int(uid, 16), rows.PENDING, number) + rows.id_bytes(int(entry_id)),
            rows.PENDING_VALUE.pack(record["time"], record["deliveries"]),
        )


def _stored_size(block: Record) -> int:
    return int(block["size"] + 4 * block["count"])
