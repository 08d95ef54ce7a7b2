"""Trimming a stream, for XTRIM and XADD."""

from typing import Final

from leveret.core.keys.streams import MAX_ID, Stream
from leveret.protocols.resp.arguments import LARGEST, Options, entry_id, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import error, syntax_error
from leveret.protocols.resp.table import WRITES, Command

# If a group has yet to acknowledge an entry that is to go: it goes and stays pending, it goes from
# the group too, or it stays.
KEEPREF: Final = b"keepref"
DELREF: Final = b"delref"
ACKED: Final = b"acked"


def read_policy(options: Options) -> bytes:
    for policy in (KEEPREF, DELREF, ACKED):
        if options.take(policy):
            return policy
    return b""


class Trim:
    """MAXLEN|MINID [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]"""

    def __init__(self) -> None:
        self.asked = False
        self._max_length = LARGEST
        self._min_id = 0
        self._approximate = False
        self._limit = -1
        self._policy = b""
        self._min_offset = 0
        self._doomed: list[tuple[int, int]] | None = None  # Only if the groups have a say.

    def read(self, options: Options) -> bool:
        if options.take(b"maxlen", 1):
            self._max_length = integer(self._threshold(options))
            if self._max_length < 0:
                raise error("The MAXLEN argument must be >= 0.")
        elif options.take(b"minid", 1):
            self._min_id = entry_id(self._threshold(options))
        elif options.take(b"limit", 1):
            self._limit = integer(options.value())
            if self._limit < 0:
                raise error("The LIMIT argument must be >= 0.")
        elif self._policy:
            return False
        else:
            self._policy = read_policy(options)
            return self._policy != b""
        return True

    def _threshold(self, options: Options) -> bytes:
        if self.asked:
            raise error(
                "syntax error, MAXLEN and MINID options at the same time are not compatible"
            )
        self.asked, self._approximate = True, options.take(b"~", 1)
        if not self._approximate:
            options.take(b"=", 1)
        return options.value()

    def check(self, *, is_needed: bool) -> None:
        if self._limit > 0 and not self.asked:
            raise error("syntax error, LIMIT cannot be used without specifying a trimming strategy")
        if is_needed and not self.asked:
            raise error("syntax error, XTRIM must be called with a trimming strategy")
        if self._limit >= 0 and not self._approximate:
            raise error("syntax error, LIMIT cannot be used without the special ~ option")

    def plan(self, stream: Stream, new_id: int | None) -> None:
        """It may read, so it comes before any change. `new_id` is about to be added."""
        if self._policy in (DELREF, ACKED) and stream.groups:
            self._doomed = self._choose(stream, new_id)
        else:
            is_too_old = new_id is not None and new_id < self._min_id
            self._min_offset = stream.offset_of(self._min_id) + is_too_old

    def _choose(self, stream: Stream, new_id: int | None) -> list[tuple[int, int]]:
        spares, doomed = self._policy == ACKED, list[tuple[int, int]]()
        highest = stream.read_by_all() if spares else MAX_ID
        wanted = stream.length + (new_id is not None) - self._max_length
        if self._min_id:
            wanted, highest = LARGEST, min(highest, self._min_id - 1)
        wanted = min(wanted, self._most())
        if wanted <= 0:
            return doomed
        for each, offset in stream.places(highest):
            if not (spares and stream.is_pending(each)):
                doomed.append((each, offset))
                if len(doomed) == wanted:
                    return doomed
        if new_id is not None and new_id <= highest and not (spares and stream.is_pending(new_id)):
            doomed.append((new_id, stream.entries.end))
        return doomed

    def _most(self) -> int:
        return self._limit if self._limit > 0 else LARGEST

    def apply(self, stream: Stream) -> int:
        before = stream.length
        if self._doomed is None and self._approximate:
            stream.trim_roughly(self._max_length, self._min_offset, self._most())
        elif self._doomed is None:
            stream.trim(self._max_length, self._min_offset, self._most())
        else:
            for each, offset in self._doomed:
                stream.acknowledge_everywhere(each)
                stream.remove(each, offset)
        if stream.length < before:
            stream.changed("xtrim")
        return before - stream.length


def xtrim(client: RespClient, words: list[bytes]) -> object:
    options, trim = Options(words, 2), Trim()
    while options.left():
        if not trim.read(options):
            raise syntax_error()
    trim.check(is_needed=True)
    stream = client.typed(Stream, words[1], "read")
    if stream is None:
        return 0
    trim.plan(stream, None)
    return trim.apply(stream)


COMMANDS = [Command("xtrim", xtrim, -4, WRITES)]
