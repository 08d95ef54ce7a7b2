"""The commands that make a list a queue: pushes, pops and moves. They work on `amqp:` keys too."""

from functools import partial
from itertools import islice
from typing import Final

from leveret.core.keys.lists import List
from leveret.protocols.resp import bridge
from leveret.protocols.resp.arguments import positive, seconds_timeout, side
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.waiting import NO_WAIT, read_many_pop, serve
from leveret.protocols.resp.names import BRIDGE_PREFIX
from leveret.protocols.resp.replies import NULL, NULL_ARRAY, wrong_arity
from leveret.protocols.resp.table import (
    ALL_BUT_TIMEOUT,
    BLOCKS,
    COUNTED,
    COUNTED_SECOND,
    GROWS,
    TWO_KEYS,
    WRITES,
    Command,
)

LEFT: Final = True
RIGHT: Final = False


def _push(client: RespClient, name: bytes, items: list[bytes], left: bool) -> int:
    if name.startswith(BRIDGE_PREFIX):
        return bridge.push(client, name, items)
    target = client.typed(List, name, "write")
    if target is None:
        target = List(client.database(), name)
        target.database.add(target)
    for item in items:
        target.push(item, left, client.blocked is None)  # One that is served would lose its turn.
    target.changed("lpush" if left else "rpush")
    return target.length


def _pop(client: RespClient, name: bytes, left: bool, count: int) -> list[bytes] | None:
    if name.startswith(BRIDGE_PREFIX):
        items = bridge.pop(client, name, count)
        return items if items or count == 0 else None
    source = client.typed(List, name, "read")
    if source is None:
        return None
    items = [source.pop(left)] if count == 1 else _pop_from(client, source, left, count)
    if items:
        _note_pop(source, left)
    return items


def _note_pop(source: List, left: bool) -> None:
    source.finish_change("lpop" if left else "rpop")


def _pop_from(client: RespClient, source: List, left: bool, count: int) -> list[bytes]:
    """All are read before any is removed, since a read can raise."""
    items: list[bytes] = []
    for item in islice(source.walk(left), count):
        items.append(item)
        if client.reply_is_full(len(item)):
            break
    start = len(items) if left else 0
    source.trim(start, start + source.length - len(items))
    return items


def _move(
    client: RespClient, source: bytes, destination: bytes, from_left: bool, to_left: bool
) -> bytes | None:
    """It is pushed first, so that a refusal loses nothing. Both halves are in one batch."""
    if source.startswith(BRIDGE_PREFIX):
        return bridge.move(client, source, lambda item: _push(client, destination, [item], to_left))
    origin = client.typed(List, source, "read")
    if origin is None:
        return None
    item = origin.prepare_pop(from_left)
    _push(client, destination, [item], to_left)
    if destination.startswith(BRIDGE_PREFIX):
        origin.database.keyspace.journal.entangle()
    origin.pop(from_left)
    _note_pop(origin, from_left)
    return item


def lpush(client: RespClient, words: list[bytes]) -> object:
    return _push(client, words[1], words[2:], LEFT)


def rpush(client: RespClient, words: list[bytes]) -> object:
    return _push(client, words[1], words[2:], RIGHT)


def push_if_exists(left: bool, client: RespClient, words: list[bytes]) -> object:
    name = words[1]
    found = (
        bridge.find(client, name, "write")
        if bridge.is_bridged(name)
        else client.typed(List, name, "write")
    )
    return 0 if found is None else _push(client, name, words[2:], left)


def lpop(client: RespClient, words: list[bytes]) -> object:
    return _pop_now(client, words, LEFT)


def rpop(client: RespClient, words: list[bytes]) -> object:
    return _pop_now(client, words, RIGHT)


def _pop_now(client: RespClient, words: list[bytes], left: bool) -> object:
    """key [count]"""
    if len(words) > 2 or words[1].startswith(BRIDGE_PREFIX):
        return _pop_some(client, words, left)
    source = client.typed(List, words[1], "read")
    if source is None:
        return None
    item = source.pop(left)
    _note_pop(source, left)
    return item


def _pop_some(client: RespClient, words: list[bytes], left: bool) -> object:
    if len(words) > 3:
        raise wrong_arity(client.command.name)
    single = len(words) == 2
    count = 1 if single else positive(words[2])

    def attempt(name: bytes) -> object:
        items = _pop(client, name, left, count)
        return items[0] if items and single else items

    return serve(client, "list", words[1:2], NO_WAIT, attempt, NULL if single else NULL_ARRAY)


def blocking_pop(left: bool, client: RespClient, words: list[bytes]) -> object:
    """BLPOP or BRPOP key ... timeout"""

    def attempt(name: bytes) -> object:
        items = _pop(client, name, left, 1)
        return None if items is None else [name, items[0]]

    return serve(client, "list", words[1:-1], seconds_timeout(words[-1]), attempt, NULL_ARRAY)


def pop_many(client: RespClient, words: list[bytes]) -> object:
    """LMPOP, or BLMPOP timeout, and then: numkeys key ... LEFT|RIGHT [COUNT count]"""
    names, left, count, timeout = read_many_pop(client, words, side)

    def attempt(name: bytes) -> object:
        items = _pop(client, name, left, count)
        return None if items is None else [name, items]

    return serve(client, "list", names, timeout, attempt, NULL_ARRAY)


def move(client: RespClient, words: list[bytes]) -> object:
    """LMOVE source destination LEFT|RIGHT LEFT|RIGHT, RPOPLPUSH, and their blocking forms."""
    from_left, to_left = (side(words[3]), side(words[4])) if len(words) >= 5 else (RIGHT, LEFT)
    timeout = seconds_timeout(words[-1]) if client.command.flags & BLOCKS else NO_WAIT
    return serve(
        client,
        "list",
        words[1:2],
        timeout,
        lambda name: _move(client, name, words[2], from_left, to_left),
        NULL,
    )


COMMANDS = [
    Command("blmove", move, 6, WRITES | BLOCKS, TWO_KEYS),
    Command("blmpop", pop_many, -5, WRITES | BLOCKS, COUNTED_SECOND),
    Command("blpop", partial(blocking_pop, LEFT), -3, WRITES | BLOCKS, ALL_BUT_TIMEOUT),
    Command("brpop", partial(blocking_pop, RIGHT), -3, WRITES | BLOCKS, ALL_BUT_TIMEOUT),
    Command("brpoplpush", move, 4, WRITES | BLOCKS, TWO_KEYS),
    Command("lmove", move, 5, WRITES, TWO_KEYS),
    Command("lmpop", pop_many, -4, WRITES, COUNTED),
    Command("lpop", lpop, -2, WRITES),
    Command("lpush", lpush, -3, GROWS),
    Command("lpushx", partial(push_if_exists, LEFT), -3, GROWS),
    Command("rpop", rpop, -2, WRITES),
    Command("rpoplpush", move, 3, WRITES, TWO_KEYS),
    Command("rpush", rpush, -3, GROWS),
    Command("rpushx", partial(push_if_exists, RIGHT), -3, GROWS),
]
