"""Deleting a stream's entries by their ids."""

from typing import Final

from leveret.core.keys.streams import Stream
from leveret.protocols.resp.arguments import Options, entry_id, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.trimming import ACKED, DELREF, KEEPREF, read_policy
from leveret.protocols.resp.replies import error, syntax_error
from leveret.protocols.resp.table import ALSO_READS, WRITES, Command

NOT_FOUND: Final = -1
DELETED: Final = 1
STILL_NEEDED: Final = 2


class EntryDeletion:
    """It reads when it is made, and after that cannot raise."""

    def __init__(self, stream: Stream, ids: list[int], policy: bytes) -> None:
        self._stream = stream
        self._policy = policy
        self._length = stream.length
        self._read_by_all = stream.read_by_all() if policy == ACKED else 0
        present = [each for each, fields in stream.look_up(ids) if fields is not None]
        self._offsets = {each: stream.offset_of(each) for each in present}

    def delete(self, doomed: int) -> int:
        stream = self._stream
        if self._policy == ACKED and (doomed > self._read_by_all or stream.is_pending(doomed)):
            return STILL_NEEDED
        if self._policy == DELREF:
            stream.acknowledge_everywhere(doomed)
        if doomed not in self._offsets:
            return NOT_FOUND
        stream.remove(doomed, self._offsets.pop(doomed))
        stream.max_deleted_id = max(stream.max_deleted_id, doomed)
        return DELETED

    def finish(self) -> None:
        if self._stream.length < self._length:
            self._stream.changed("xdel")


def _parse(options: Options) -> tuple[list[bytes], bytes]:
    """[KEEPREF|DELREF|ACKED] IDS count id ..."""
    named: list[bytes] = []
    policy = b""
    while options.left():
        if options.take(b"ids", 1):
            count = integer(options.value(), "Number of IDs must be a positive integer", 1)
            if count > options.left():
                raise error("The `numids` parameter must match the number of arguments")
            named = [options.value() for _ in range(count)]
        elif policy or not (policy := read_policy(options)):
            raise syntax_error()
    return named, policy


def xdel(client: RespClient, words: list[bytes]) -> object:
    """XDEL key id ..."""
    stream = client.typed(Stream, words[1], "read")
    return 0 if stream is None else _delete_all(stream, words[2:], KEEPREF).count(DELETED)


def xdelex(client: RespClient, words: list[bytes]) -> object:
    """XDELEX key [KEEPREF|DELREF|ACKED] IDS count id ..."""
    stream = client.typed(Stream, words[1], "read")
    named, policy = _parse(Options(words, 2))
    return [NOT_FOUND] * len(named) if stream is None else _delete_all(stream, named, policy)


def _delete_all(stream: Stream, named: list[bytes], policy: bytes) -> list[int]:
    ids = [entry_id(word) for word in named]
    deletion = EntryDeletion(stream, ids, policy)
    outcomes = [deletion.delete(each) for each in ids]
    deletion.finish()
    return outcomes


def xackdel(client: RespClient, words: list[bytes]) -> object:
    """XACKDEL key group [KEEPREF|DELREF|ACKED] IDS count id ..."""
    stream = client.typed(Stream, words[1], "read")
    named, policy = _parse(Options(words, 3))
    if stream is None or words[2] not in stream.groups:
        return [NOT_FOUND] * len(named)
    group, ids = stream.groups[words[2]], [entry_id(word) for word in named]
    deletion = EntryDeletion(stream, [each for each in ids if each in group.pending], policy)
    # One that was pending counts as deleted even if it had gone before.
    outcomes = [
        max(DELETED, deletion.delete(each)) if group.acknowledge(each) else NOT_FOUND
        for each in ids
    ]
    deletion.finish()
    return outcomes


COMMANDS = [
    Command("xackdel", xackdel, -6, WRITES | ALSO_READS),
    Command("xdel", xdel, -3, WRITES),
    Command("xdelex", xdelex, -5, WRITES),
]
