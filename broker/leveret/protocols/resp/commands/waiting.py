"""What the pops of lists and of sorted sets share."""

from collections.abc import Callable
from typing import Final

from leveret.core.base.message import NEVER
from leveret.protocols.resp import bridge
from leveret.protocols.resp.arguments import Options, integer, seconds_timeout
from leveret.protocols.resp.blocking import Attempt
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import syntax_error
from leveret.protocols.resp.table import BLOCKS

NO_WAIT: Final = 0


def serve(
    client: RespClient,
    kind: str,
    names: list[bytes],
    timeout: int,
    attempt: Attempt,
    nothing: object,
) -> object:
    """Try each key in turn, and then wait if the command may."""

    def is_coming() -> bool:
        return any(bridge.is_paging(client, name) for name in names)

    def while_waiting(stirred: bytes) -> object:
        key = client.database().get(stirred)
        if not (key.kind == kind if key else bridge.is_bridged(stirred)):
            return None
        reply = _first(names, attempt)  # As in Redis, not just the key that has woken it.
        return nothing if reply is None and timeout == NO_WAIT and not is_coming() else reply

    reply = _first(names, attempt)
    if reply is not None:
        return reply
    if client.executing or (timeout == NO_WAIT and not is_coming()):
        return nothing
    return client.block(names, NEVER if timeout == NO_WAIT else timeout, while_waiting)


def _first(names: list[bytes], attempt: Attempt) -> object:
    for name in names:
        reply = attempt(name)
        if reply is not None:
            return reply
    return None


def read_many_pop(
    client: RespClient, words: list[bytes], read_end: Callable[[bytes], bool]
) -> tuple[list[bytes], bool, int, int]:
    """[timeout] numkeys key ... end [COUNT count], as the keys, the end, count and timeout."""
    blocks = client.command.flags & BLOCKS
    first = 3 if blocks else 2
    last = first + integer(words[first - 1], "numkeys should be greater than 0", 1)
    if last >= len(words):
        raise syntax_error()
    end, options, count = read_end(words[last]), Options(words, last + 1), 1
    if options.take(b"count", 1):
        count = integer(options.value(), "count should be greater than 0", 1)
    if options.left():
        raise syntax_error()
    return words[first:last], end, count, seconds_timeout(words[1]) if blocks else NO_WAIT
