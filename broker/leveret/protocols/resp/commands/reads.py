"""XREAD and XREADGROUP."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse, islice, takewhile

from leveret.core.keys.groups import Group, Member
from leveret.core.keys.streams import MAX_ID, Stream
from leveret.core.log.pages import read_together
from leveret.protocols.resp import arguments
from leveret.protocols.resp.arguments import LARGEST, Options, entry_id, integer, show_id
from leveret.protocols.resp.client import MAX_REPLY, RespClient, check_name
from leveret.protocols.resp.commands.groups import group_at
from leveret.protocols.resp.commands.streams import collect, readable, show_entry
from leveret.protocols.resp.replies import NULL_ARRAY, Pairs, Varying, error, syntax_error
from leveret.protocols.resp.table import ALSO_READS, BLOCKS, READ_ONLY, WRITES, Command, KeySpec

NEW = MAX_ID
STREAMS = KeySpec(after=b"streams")
Cursors = list[tuple[bytes, int]]
# For each cursor, its entries, or None if it is to be left out of the reply.
Findings = list[object]


@dataclass
class Request:
    count: int = 0
    timeout: int | None = None
    group: bytes | None = None
    member: bytes = b""
    no_ack: bool = False
    min_idle: int | None = None
    streams: list[tuple[bytes, bytes]] = field(default_factory=list)


def _parse(words: list[bytes], *, grouped: bool) -> Request:
    request, options = Request(), Options(words, 1)

    def take_for_group(option: bytes, values: int) -> bool:
        found = options.take(option, values)
        if found and not grouped:
            raise error(
                f"The {option.decode().upper()} option is only supported by XREADGROUP. "
                "You called XREAD instead."
            )
        return found

    while not options.take(b"streams", 1):
        if options.take(b"count", 1):
            request.count = max(0, integer(options.value()))
        elif options.take(b"block", 1):
            request.timeout = arguments.timeout(
                integer(options.value(), "timeout is not an integer or out of range")
            )
        elif take_for_group(b"group", 2):
            request.group, request.member = options.value(), check_name(options.value())
        elif take_for_group(b"noack", 0):
            request.no_ack = True
        elif take_for_group(b"claim", 1):
            idle = integer(options.value(), "min-idle-time is not an integer or out of range")
            if idle < 0:
                raise error("min-idle-time must be a positive integer")
            request.min_idle = idle
        else:
            raise syntax_error()
    half, odd = divmod(options.left(), 2)
    if odd:
        name, ids = ("xreadgroup", "ID or '>'") if grouped else ("xread", "ID, '+', or '$'")
        raise error(
            f"Unbalanced '{name}' list of streams: for each stream key an {ids} must be specified."
        )
    if grouped and request.group is None:
        raise error("Missing GROUP option for XREADGROUP")
    request.streams = list(zip(words[-2 * half : -half], words[-half:], strict=True))
    return request


def _serve(
    client: RespClient, request: Request, cursors: Cursors, read: Callable[[], Findings]
) -> object:
    def attempt(_: bytes) -> object:
        found = [
            (name, entries)
            for (name, _), entries in zip(cursors, read(), strict=True)
            if entries is not None
        ]
        return Varying([list(pair) for pair in found], Pairs(found)) if found else None

    reply = attempt(b"")
    if reply is not None or request.timeout is None or client.executing:
        return reply or NULL_ARRAY
    return client.block([name for name, _ in cursors], request.timeout, attempt)


def xread(client: RespClient, words: list[bytes]) -> object:
    """XREAD [COUNT count] [BLOCK milliseconds] STREAMS key ... id ..."""

    def start(name: bytes, word: bytes) -> int:
        stream = readable(client, name)
        if word == b">":
            raise error(
                "The > ID can be specified only when calling XREADGROUP using the "
                "GROUP <group> <consumer> option."
            )
        if word not in (b"$", b"+"):
            return entry_id(word)
        if stream is None:
            return 0
        last = next(stream.scan(0, MAX_ID, True), None) if word == b"+" else None
        return last[0] - 1 if last else stream.last_id

    def read(name: bytes, after: int) -> object:
        key = client.database().get(name)
        stream = readable(client, name) if key is None or isinstance(key, Stream) else None
        found = stream and collect(client, stream, after + 1, MAX_ID, False, request.count)
        return found if found and found.count else None

    request = _parse(words, grouped=False)
    starts = read_together([partial(start, *stream) for stream in request.streams])
    cursors = [(name, after) for (name, _), after in zip(request.streams, starts, strict=True)]
    reads = [partial(read, *cursor) for cursor in cursors]
    return _serve(client, request, cursors, partial(read_together, reads))


def xreadgroup(client: RespClient, words: list[bytes]) -> object:
    """XREADGROUP GROUP group member [COUNT count] [BLOCK ms] [CLAIM idle] [NOACK] STREAMS ..."""

    def find(name: bytes) -> tuple[Stream, Group]:
        return group_at(client, name, request.group or b"", " in XREADGROUP with GROUP option")

    def start(name: bytes, word: bytes) -> int:
        find(name)
        if word in (b"$", b"+"):
            symbol = word.decode()
            raise error(
                f"The {symbol} ID is meaningless in the context of XREADGROUP: you want to read "
                "the history of this consumer by specifying a proper ID, or use the > ID to get "
                f"new messages. The {symbol} ID would just return an empty result set."
            )
        return NEW if word == b">" else entry_id(word)

    def read() -> Findings:
        readings: dict[bytes, _GroupReading] = {}
        for name, _ in cursors:
            if name not in readings:
                readings[name] = _GroupReading(client, request, *find(name))
        read_together([partial(readings[name].fetch, after) for name, after in cursors])
        return [readings[name].serve(after) for name, after in cursors]

    request = _parse(words, grouped=True)
    cursors = [(name, start(name, word)) for name, word in request.streams]
    return _serve(client, request, cursors, read)


class _GroupReading:
    """Fetching can raise and changes nothing. Serving changes the group, and cannot raise."""

    def __init__(self, client: RespClient, request: Request, stream: Stream, group: Group) -> None:
        self._client = client
        self._request = request
        self._stream = stream
        self._group = group
        self._first_id = 0
        self._last_id = group.last_id
        self._now = client.now()
        # The ids to claim and the new ones, for each time that the command names this stream.
        self._plans: list[tuple[list[int], list[int]]] = []
        self._fields: dict[int, bytes | None] = {}

    def fetch(self, after: int) -> None:
        stream, member = self._stream, self._group.members.get(self._request.member)
        if after != NEW:
            old_ids = self._history(member, after) if member else []
            self._keep(stream.look_up(old_ids))
            return
        room, min_idle = self._request.count or LARGEST, self._request.min_idle
        idle_ids = [] if min_idle is None else self._fetch_idle(min_idle, room)
        room = 0 if idle_ids and self._client.reply_size > MAX_REPLY else room - len(idle_ids)
        if stream.last_id > self._last_id:
            self._first_id = stream.edge_id(False)
        new_ids = self._keep(islice(stream.scan(self._last_id + 1, MAX_ID), room))
        self._plans.append((idle_ids, new_ids))
        self._last_id = new_ids[-1] if new_ids else self._last_id

    def _fetch_idle(self, min_idle: int, room: int) -> list[int]:
        """An entry that is gone stays pending, but leaves the order, so it is met only once."""
        order, kept, gone = self._group.idle_order(), list[int](), list[int]()
        due = filterfalse(self._fields.__contains__, order.delivered_by(self._now - min_idle))
        try:
            while some := list(islice(due, max(room - len(kept), len(gone)))):
                for each, fields in self._stream.look_up(some):
                    if fields is None:
                        gone.append(each)
                        continue
                    kept += self._keep([(each, fields)])
                    if len(kept) == room or self._client.reply_size > MAX_REPLY:
                        return kept
            return kept
        finally:
            for each in gone:
                order.discard(each)

    def _keep(self, entries: Iterable[tuple[int, bytes | None]]) -> list[int]:
        kept = []
        for found_id, fields in entries:
            kept.append(found_id)
            self._fields[found_id] = fields
            if self._client.reply_is_full(len(fields or b"")):
                break
        return kept

    def _history(self, member: Member, after: int) -> list[int]:
        return list(islice(member.pending.irange(after + 1), self._request.count or None))

    def serve(self, after: int) -> list[object] | None:
        member = self._group.member(self._request.member, self._now)
        self._client.read_as(member, self._stream, self._group)
        return self._serve_new(member) if after == NEW else self._serve_history(member, after)

    def _serve_new(self, member: Member) -> list[object] | None:
        group, min_idle = self._group, self._request.min_idle
        idle_ids, new_ids = self._plans.pop(0)
        if not idle_ids and not new_ids:
            if min_idle is not None and self._request.timeout is not None:
                group.idle_order().stir_when_idle_for(min_idle)
            return None
        reply = [self._claim(member, idle_id) for idle_id in idle_ids]
        for new_id in new_ids:
            self._stream.advance(group, new_id, self._first_id)
            if not self._request.no_ack:
                group.assign(new_id, member, self._now, 1)
                member.active = self._now
        group.save()
        group.save_member(member)
        if min_idle is None:
            return [self._show(new_id) for new_id in new_ids]
        return reply + [[*self._show(new_id), 0, 0] for new_id in new_ids]

    def _claim(self, member: Member, idle_id: int) -> object:
        old, member.active = self._group.pending[idle_id], self._now
        self._group.assign(idle_id, member, self._now, old.deliveries + 1)
        return [*self._show(idle_id), self._now - max(0, old.time), old.deliveries]

    def _serve_history(self, member: Member, after: int) -> list[object]:
        old_ids = list(takewhile(self._fields.__contains__, self._history(member, after)))
        for old_id in old_ids:
            if self._fields[old_id] is not None:
                deliveries = self._group.pending[old_id].deliveries + 1
                self._group.assign(old_id, member, member.seen, deliveries)
        return [self._show(old_id) for old_id in old_ids]

    def _show(self, found_id: int) -> list[object]:
        fields = self._fields[found_id]
        return [show_id(found_id), NULL_ARRAY] if fields is None else show_entry(found_id, fields)


COMMANDS = [
    Command("xread", xread, -4, READ_ONLY | BLOCKS, STREAMS),
    Command("xreadgroup", xreadgroup, -7, WRITES | BLOCKS | ALSO_READS, STREAMS),
]
