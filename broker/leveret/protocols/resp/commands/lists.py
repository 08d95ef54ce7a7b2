"""The commands that look into a list, or change its middle."""

from leveret.core.keys.blocks import Block
from leveret.core.keys.lists import List
from leveret.protocols.resp import bridge
from leveret.protocols.resp.arguments import LARGEST, Options, integer, span, symmetric
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import OK, Encoded, bulk_strings, error, syntax_error
from leveret.protocols.resp.table import GROWS, READ_ONLY, WRITES, Command


def llen(client: RespClient, words: list[bytes]) -> object:
    if bridge.is_bridged(words[1]):
        return bridge.length(client, words[1], of_stream=False)
    source = client.typed(List, words[1], "read")
    return 0 if source is None else source.length


def lrange(client: RespClient, words: list[bytes]) -> object:
    first, last = integer(words[2]), integer(words[3])
    source = client.typed(List, words[1], "read")
    start, end = span(first, last, 0 if source is None else source.length)
    if source is None or start == end:
        return []
    (head, skipped), (tail, offset) = source.locate(start), source.locate(end - 1)
    if head is tail:
        items = source.items(head)[skipped : offset + 1]
        client.add_to_reply(head.size)
        return Encoded(len(items), [bulk_strings(items)])
    blocks = source.blocks()
    between = blocks[blocks.index(head) + 1 : blocks.index(tail)]
    client.add_to_reply(head.size + sum([block.size for block in between]) + tail.size)
    parts = [
        bulk_strings(source.items(head)[skipped:]),
        *source.digests(between, _encoded, _encoded, len(between)),
        bulk_strings(source.items(tail)[: offset + 1]),
    ]
    return Encoded(end - start, parts)


def _encoded(block: Block) -> bytes:
    return bulk_strings(block.items)


def lindex(client: RespClient, words: list[bytes]) -> object:
    source = client.typed(List, words[1], "read")
    if source is None or not -source.length <= (index := integer(words[2])) < source.length:
        return None
    block, offset = source.locate(index % source.length)
    return source.items(block)[offset]


def lset(client: RespClient, words: list[bytes]) -> object:
    target = client.typed(List, words[1], "write")
    if target is None:
        raise error("no such key")
    index = integer(words[2])
    if not -target.length <= index < target.length:
        raise error("index out of range")
    block, offset = target.locate(index % target.length)
    items = target.items(block)
    target.replace(block, [*items[:offset], words[3], *items[offset + 1 :]])
    target.changed("lset")
    return OK


def linsert(client: RespClient, words: list[bytes]) -> object:
    """LINSERT key BEFORE|AFTER pivot item"""
    if words[2].lower() not in (b"before", b"after"):
        raise syntax_error()
    target = client.typed(List, words[1], "write")
    if target is None:
        return 0
    for block, offsets in target.find(words[3], True):
        if offsets:
            items, offset = target.items(block), offsets[0] + (words[2].lower() == b"after")
            target.replace(block, [*items[:offset], words[4], *items[offset:]])
            target.changed("linsert")
            return target.length
    return -1


def lrem(client: RespClient, words: list[bytes]) -> object:
    """LREM key count item. A negative count starts from the right, and 0 means all."""
    count, doomed = symmetric(words[2]), words[3]
    source = client.typed(List, words[1], "read")
    if source is None:
        return 0
    wanted, removed = abs(count) or LARGEST, 0
    found: list[tuple[Block, list[int]]] = []
    for block, offsets in source.find(doomed, count >= 0):
        if offsets:
            found.append((block, (offsets if count >= 0 else offsets[::-1])[: wanted - removed]))
            removed += len(found[-1][1])
        if removed == wanted:
            break
    if removed:
        source.remove(found, len(doomed))
        source.finish_change("lrem")
    return removed


def ltrim(client: RespClient, words: list[bytes]) -> object:
    first, last = integer(words[2]), integer(words[3])
    source = client.typed(List, words[1], "read")
    if source is not None:
        start, end = span(first, last, source.length)
        source.trim(start, end)
        source.finish_change("ltrim")
    return OK


def lpos(client: RespClient, words: list[bytes]) -> object:
    """LPOS key item [RANK rank] [COUNT count] [MAXLEN length]"""
    options, rank, count, most = Options(words, 3), 1, -1, 0
    while options.left():
        if options.take(b"rank", 1):
            rank = symmetric(options.value())
            if rank == 0:
                raise error(
                    "RANK can't be zero: use 1 to start from the first match, 2 from the second "
                    "... or use negative to start from the end of the list"
                )
        elif options.take(b"count", 1):
            count = integer(options.value(), "COUNT can't be negative", 0)
        elif options.take(b"maxlen", 1):
            most = integer(options.value(), "MAXLEN can't be negative", 0)
        else:
            raise syntax_error()
    source, step = client.typed(List, words[1], "read"), -1 if rank < 0 else 1
    found: list[int] = []
    skipped, wanted, seen = abs(rank) - 1, abs(count) or LARGEST, 0
    if source is not None:
        for block, offsets in source.find(words[2], step == 1):
            for offset in offsets[::step]:
                passed = seen + (offset if step == 1 else block.count - 1 - offset)
                if not 0 < most <= passed:
                    found.append(passed if step == 1 else source.length - 1 - passed)
            seen += block.count
            if len(found) - skipped >= wanted or 0 < most <= seen:
                break
    found = found[skipped:][:wanted]
    return found if count >= 0 else found[0] if found else None


COMMANDS = [
    Command("lindex", lindex, 3, READ_ONLY),
    Command("linsert", linsert, 5, GROWS),
    Command("llen", llen, 2, READ_ONLY),
    Command("lpos", lpos, -3, READ_ONLY),
    Command("lrange", lrange, 4, READ_ONLY),
    Command("lrem", lrem, 4, WRITES),
    Command("lset", lset, 4, GROWS),
    Command("ltrim", ltrim, 4, WRITES),
]
