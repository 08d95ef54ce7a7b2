"""Adding to streams and reading ranges."""

from array import array
from itertools import accumulate, islice
from typing import Final

from leveret.core.keys.streams import MAX_ID, Stream
from leveret.core.log.segments import Segment
from leveret.protocols.resp import bridge
from leveret.protocols.resp.arguments import (
    LARGEST,
    SEQUENCE_MASK,
    Options,
    end_id,
    entry_id,
    integer,
    show_id,
    start_id,
)
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.idempotency import find_original, read_producer, token_for
from leveret.protocols.resp.commands.trimming import Trim
from leveret.protocols.resp.names import BRIDGE_PREFIX
from leveret.protocols.resp.replies import (
    NULL_ARRAY,
    OK,
    Encoded,
    Raw,
    bulk_array,
    error,
    syntax_error,
    wrong_arity,
)
from leveret.protocols.resp.table import GROWS, READ_ONLY, WRITES, Command

NOT_ABOVE_TOP: Final = (
    "The ID specified in XADD is equal or smaller than the target stream top item"
)
EXHAUSTED: Final = "The stream has exhausted the last possible ID, unable to add more items"
ANY_ID: Final = b"*"
# A read of so few entries is not worth encoding whole segments.
FEW: Final = 1000

Readable = Stream | bridge.StreamView


def show_entry(found_id: int, fields: bytes) -> list[object]:
    return [show_id(found_id), Raw(fields)]


def collect(
    client: RespClient, stream: Readable, low: int, high: int, reverse: bool, count: int
) -> Encoded:
    """A count of 0 means all."""
    is_near_end = not reverse and stream.is_near_end(low)
    if 0 < count <= FEW or is_near_end:
        parts: list[bytes] = []
        for found_id, fields in islice(stream.scan(low, high, reverse), count or None):
            client.add_to_reply(len(fields))
            parts.append(_encode_entry(found_id, fields))
        return Encoded(len(parts), parts)
    return _collect_many(client, stream, low, high, reverse, count or LARGEST)


def _collect_many(
    client: RespClient, stream: Readable, low: int, high: int, reverse: bool, count: int
) -> Encoded:
    """Of each segment, only its part of the reply is kept."""

    def encoded(segment: Segment) -> tuple[bytes, "array[int]"]:
        found = stream.pick(segment, segment.resident, low, high, reverse)
        entries = [_encode_entry(found_id, fields) for found_id, fields in found]
        return b"".join(entries), array("q", accumulate([len(entry) for entry in entries]))

    reply, segments = Encoded(0, []), stream.segments_within(low, high, reverse)
    for data, ends in client.reading.each(segments, (low, high, reverse, type(stream)), encoded):
        taken = min(len(ends), count - reply.count)
        if taken:
            reply.parts.append(data[: ends[taken - 1]])
            reply.count += taken
            client.add_to_reply(ends[taken - 1])
        if reply.count == count:
            break
    return reply


def _encode_entry(found_id: int, fields: bytes) -> bytes:
    shown = show_id(found_id)
    return b"*2\r\n$%d\r\n%b\r\n%b" % (len(shown), shown, fields)


def readable(client: RespClient, name: bytes) -> Readable | None:
    return (
        bridge.StreamView(client, name)
        if bridge.is_bridged(name)
        else client.typed(Stream, name, "read")
    )


def create(client: RespClient, name: bytes) -> Stream:
    stream = Stream(client.database(), name)
    stream.database.add(stream)
    stream.changed()
    return stream


class Addition:
    """XADD's options, and the ids that its entry may have."""

    def __init__(self, words: list[bytes]) -> None:
        self.may_create = True
        self.trim = Trim()
        self.producer: list[bytes] = []
        options = Options(words, 2)
        self._read_options(options, words)
        wanted = options.value() if options.left() else ANY_ID
        self.fields_at = options.at
        self.is_automatic = wanted == ANY_ID
        self.lowest, self.highest = (0, MAX_ID) if self.is_automatic else _ids_meant_by(wanted)
        if self.producer and not self.is_automatic:
            raise error("syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
        self.trim.check(is_needed=False)

    def _read_options(self, options: Options, words: list[bytes]) -> None:
        while options.left() and words[options.at] != ANY_ID:
            if options.take(b"nomkstream"):
                self.may_create = False
            elif not self.trim.read(options):
                if not (producer := read_producer(options, bool(self.producer))):
                    break
                self.producer = producer

    def id_after(self, last_id: int, now: int) -> int:
        lowest = now << 64 if self.is_automatic else self.lowest
        if lowest > last_id:
            return lowest
        if last_id < self.highest:
            return last_id + 1
        raise error(EXHAUSTED if last_id == MAX_ID else NOT_ABOVE_TOP)


def _ids_meant_by(word: bytes) -> tuple[int, int]:
    """The lowest and the highest."""
    if word.endswith(b"-*") and word.count(b"-") == 1:
        lowest = entry_id(word[:-2])
        return lowest, lowest | SEQUENCE_MASK
    return entry_id(word), entry_id(word)


_PLAIN: Final = Addition([b"xadd", b"key", ANY_ID])


def xadd(client: RespClient, words: list[bytes]) -> object:
    """XADD key [NOMKSTREAM] [idempotency] [trimming] *|id field value ..."""
    name, addition = words[1], _PLAIN if words[2] == ANY_ID else Addition(words)
    trim, fields = addition.trim, words[addition.fields_at :]
    if len(fields) < 2 or len(fields) % 2:
        raise wrong_arity("xadd")
    if name.startswith(BRIDGE_PREFIX):
        if not addition.is_automatic or trim.asked or addition.producer:
            raise error("an AMQP stream has its own ids and retention: use a plain XADD with *")
        return show_id(bridge.add_entry(client, name, fields))
    if not addition.is_automatic and addition.highest == 0:
        raise error("The ID specified in XADD must be greater than 0-0")
    stream = client.typed(Stream, name, "write")
    if stream is None:
        if not addition.may_create:
            return None
        stream = create(client, name)
    token = token_for(addition.producer, fields) if addition.producer else None
    if token is not None and (original := find_original(stream, token)) is not None:
        stream.idempotency().duplicates += 1
        stream.save()
        return show_id(original)
    new_id = addition.id_after(stream.last_id, stream.database.keyspace.latest())
    if trim.asked:
        trim.plan(stream, new_id)
    stream.add(new_id, bulk_array(fields))
    if token is not None:
        stream.idempotency().record(token, new_id)
    stream.changed("xadd")
    if trim.asked:
        trim.apply(stream)
    return show_id(new_id)


def xlen(client: RespClient, words: list[bytes]) -> object:
    if bridge.is_bridged(words[1]):
        return bridge.length(client, words[1], of_stream=True)
    stream = client.typed(Stream, words[1], "read")
    return 0 if stream is None else stream.length


def xrange(client: RespClient, words: list[bytes]) -> object:
    """XRANGE key start end [COUNT count]"""
    return _range(client, words, start_id(words[2]), end_id(words[3]), reverse=False)


def xrevrange(client: RespClient, words: list[bytes]) -> object:
    """XREVRANGE key end start [COUNT count]"""
    return _range(client, words, start_id(words[3]), end_id(words[2]), reverse=True)


def _range(client: RespClient, words: list[bytes], low: int, high: int, *, reverse: bool) -> object:
    options, count = Options(words, 4), LARGEST
    while options.left():
        if not options.take(b"count", 1):
            raise syntax_error()
        count = integer(options.value())
    stream = readable(client, words[1])
    if stream is None:
        return []
    return collect(client, stream, low, high, reverse, count) if count > 0 else NULL_ARRAY


def xsetid(client: RespClient, words: list[bytes]) -> object:
    """XSETID key id [ENTRIESADDED count] [MAXDELETEDID id]"""
    last_id, options, added, deleted_id = entry_id(words[2]), Options(words, 3), -1, 0
    smaller = "The ID specified in XSETID is smaller than"
    while options.left():
        if options.take(b"entriesadded", 1):
            if (added := integer(options.value())) < 0:
                raise error("entries_added must be positive")
        elif not options.take(b"maxdeletedid", 1):
            raise syntax_error()
        elif last_id < (deleted_id := entry_id(options.value())):
            raise error(f"{smaller} the provided max_deleted_entry_id")
    stream = client.typed(Stream, words[1], "configure")
    if stream is None:
        raise error("no such key")
    if last_id < stream.max_deleted_id:
        raise error(f"{smaller} current max_deleted_entry_id")
    # Deleted entries count while their segment lasts, since ids in the log must keep growing.
    if stream.length and last_id < stream.entries.segments[-1].newest:
        raise error(f"{smaller} the target stream top item")
    if 0 <= added < stream.length:
        raise error(
            "The entries_added specified in XSETID is smaller than the target stream length"
        )
    if last_id < stream.last_id:
        for group in stream.groups.values():
            group.drop_idle_order()  # It leaves out what is gone, and an id may now return.
    stream.last_id, stream.max_deleted_id = last_id, deleted_id or stream.max_deleted_id
    stream.added = added if added >= 0 else stream.added
    stream.save()
    stream.announce("xsetid")
    return OK


COMMANDS = [
    Command("xadd", xadd, -5, GROWS),
    Command("xlen", xlen, 2, READ_ONLY),
    Command("xrange", xrange, -4, READ_ONLY),
    Command("xrevrange", xrevrange, -4, READ_ONLY),
    Command("xsetid", xsetid, -3, WRITES),
]
