"""XINFO."""

from itertools import islice, starmap

from leveret.core.keys.groups import Group, Member
from leveret.core.keys.streams import MAX_ID, Stream
from leveret.protocols.resp.arguments import Options, integer, show_id
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.groups import group_in
from leveret.protocols.resp.commands.streams import collect, show_entry
from leveret.protocols.resp.replies import error, misused_subcommand
from leveret.protocols.resp.table import AFTER_SUBCOMMAND, READ_ONLY, Command

FULL_COUNT = 10


def _stream(client: RespClient, name: bytes) -> Stream:
    stream = client.typed(Stream, name, "read")
    if stream is None:
        raise error("no such key")
    return stream


def _progress(stream: Stream, group: Group) -> dict[str, object]:
    return {
        "last-delivered-id": show_id(group.last_id),
        "entries-read": group.entries_read,
        "lag": stream.lag_of(group),
    }


def groups(client: RespClient, words: list[bytes]) -> object:
    stream = _stream(client, words[2])
    return [
        {
            "name": name,
            "consumers": len(group.members),
            "pending": len(group.pending),
            **_progress(stream, group),
        }
        for name, group in sorted(stream.groups.items())
    ]


def consumers(client: RespClient, words: list[bytes]) -> object:
    group, now = group_in(_stream(client, words[2]), words[3]), client.now()
    return [
        {
            "name": name,
            "pending": len(member.pending),
            "idle": max(0, now - member.seen),
            "inactive": -1 if member.active < 0 else now - member.active,
        }
        for name, member in sorted(group.members.items())
    ]


def stream_info(client: RespClient, words: list[bytes]) -> object:
    """XINFO STREAM key [FULL [COUNT count]]"""
    stream, options = _stream(client, words[2]), Options(words, 3)
    full = options.take(b"full")
    count = integer(options.value()) if full and options.take(b"count", 1) else FULL_COUNT
    if options.left():
        raise misused_subcommand(words)
    known = stream.idempotency(to_change=False)
    fields: dict[str, object] = {
        "length": stream.length,
        "radix-tree-keys": len(stream.entries.segments),
        "radix-tree-nodes": len(stream.entries.segments),
        "last-generated-id": show_id(stream.last_id),
        "max-deleted-entry-id": show_id(stream.max_deleted_id),
        "entries-added": stream.added,
        "recorded-first-entry-id": show_id(stream.edge_id(False)),
        "idmp-duration": known.seconds,
        "idmp-maxsize": known.size,
        "pids-tracked": len(known.producers),
        "iids-tracked": len(known.receipts),
        "iids-added": known.added,
        "iids-duplicates": known.duplicates,
    }
    if full:
        count = FULL_COUNT if count < 0 else count
        fields["entries"] = collect(client, stream, 0, MAX_ID, False, count)
        fields["groups"] = [
            _full_group(stream, group, count or None) for _, group in sorted(stream.groups.items())
        ]
        return fields
    first, last = (
        next(starmap(show_entry, stream.scan(0, MAX_ID, each)), None) for each in (False, True)
    )
    return fields | {"groups": len(stream.groups), "first-entry": first, "last-entry": last}


def _full_group(stream: Stream, group: Group, count: int | None) -> object:
    return {
        "name": group.name,
        **_progress(stream, group),
        "pel-count": len(group.pending),
        "nacked-count": group.count_released(),
        "pending": [
            [show_id(each), pending.member.name, max(0, pending.time), pending.deliveries]
            for each, pending in islice(group.pending.items(), count)
        ],
        "consumers": [
            _full_member(group, member, count) for _, member in sorted(group.members.items())
        ],
    }


def _full_member(group: Group, member: Member, count: int | None) -> object:
    return {
        "name": member.name,
        "seen-time": member.seen,
        "active-time": member.active,
        "pel-count": len(member.pending),
        "pending": [
            [show_id(each), group.pending[each].time, group.pending[each].deliveries]
            for each in islice(member.pending, count)
        ],
    }


COMMANDS = [
    Command("xinfo|consumers", consumers, 4, READ_ONLY, AFTER_SUBCOMMAND),
    Command("xinfo|groups", groups, 3, READ_ONLY, AFTER_SUBCOMMAND),
    Command("xinfo|stream", stream_info, -3, READ_ONLY, AFTER_SUBCOMMAND),
]
