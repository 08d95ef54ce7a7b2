"""XREAD and XREADGROUP."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from leveret.core.keys.groups import Group, Member
from leveret.core.keys.streams import MAX_ID, Stream
from leveret.protocols.resp import arguments
from leveret.protocols.resp.arguments import Options, entry_id, integer, show_id
from leveret.protocols.resp.client import RespClient, check_name
from leveret.protocols.resp.commands.groups import group_at
from leveret.protocols.resp.commands.streams import collect, readable, show_entry
from leveret.protocols.resp.replies import NULL_ARRAY, Pairs, Varying, error, syntax_error
from leveret.protocols.resp.table import KEYED, Command

NEW = MAX_ID
Reader = Callable[[bytes, int], list[object] | None]


@dataclass
class Request:
    count: int = 0
    timeout: int | None = None
    group: bytes | None = None
    member: bytes = b""
    no_ack: bool = False
    streams: list[tuple[bytes, bytes]] = field(default_factory=list)


def _parse(client: RespClient, words: list[bytes]) -> Request:
    request, options, grouped = Request(), Options(words, 1), client.last_command == "xreadgroup"
    while not options.take(b"streams", 1):
        if options.take(b"count", 1):
            request.count = max(0, integer(options.value()))
        elif options.take(b"block", 1):
            request.timeout = arguments.timeout(
                integer(options.value(), "timeout is not an integer or out of range")
            )
        elif options.take(b"group", 2):
            request.group, request.member = options.value(), check_name(options.value())
        elif options.take(b"noack"):
            request.no_ack = True
        else:
            raise syntax_error()
        if not grouped and (request.no_ack or request.group is not None):
            option = "NOACK" if request.no_ack else "GROUP"
            raise error(
                f"The {option} option is only supported by XREADGROUP. You called XREAD instead."
            )
    half, odd = divmod(options.left(), 2)
    if odd:
        ids = "ID or '>'" if grouped else "ID, '+', or '$'"
        raise error(
            f"Unbalanced '{client.last_command}' list of streams: "
            f"for each stream key an {ids} must be specified."
        )
    if grouped and request.group is None:
        raise error("Missing GROUP option for XREADGROUP")
    request.streams = list(zip(words[-2 * half : -half], words[-half:], strict=True))
    return request


def _serve(
    client: RespClient, request: Request, cursors: list[tuple[bytes, int]], read: Reader
) -> object:
    def attempt(_: bytes) -> object:
        found = [
            (name, entries) for name, after in cursors if (entries := read(name, after)) is not None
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

    def read(name: bytes, after: int) -> list[object] | None:
        key = client.database().get(name)
        stream = readable(client, name) if key is None or isinstance(key, Stream) else None
        return (stream and collect(client, stream.scan(after + 1, MAX_ID), request.count)) or None

    request = _parse(client, words)
    return _serve(
        client, request, [(name, start(name, word)) for name, word in request.streams], read
    )


def xreadgroup(client: RespClient, words: list[bytes]) -> object:
    """XREADGROUP GROUP group member [COUNT count] [BLOCK ms] [NOACK] STREAMS key ... id ..."""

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

    def read(name: bytes, after: int) -> list[object] | None:
        stream, group = find(name)
        member = group.member(request.member, client.node.clock.now())
        if after == NEW:
            return _read_new(client, request, stream, group, member) or None
        return _read_history(client, request.count, stream, group, member, after)

    request = _parse(client, words)
    return _serve(
        client, request, [(name, start(name, word)) for name, word in request.streams], read
    )


def _read_new(
    client: RespClient, request: Request, stream: Stream, group: Group, member: Member
) -> list[object]:
    found: list[object] = []
    first_id = stream.edge_id(False) if stream.last_id > group.last_id else 0
    for new_id, fields in islice(stream.scan(group.last_id + 1, MAX_ID), request.count or None):
        stream.advance(group, new_id, first_id)
        if not request.no_ack:
            group.assign(new_id, member, member.seen, 1)
            member.active = member.seen
        found.append(show_entry(new_id, fields))
        if client.reply_is_full(len(fields)):
            break
    if found:
        group.save()
        group.save_member(member)
    return found


def _read_history(
    client: RespClient, count: int, stream: Stream, group: Group, member: Member, after: int
) -> list[object]:
    found: list[object] = []
    for old_id in list(islice(member.pending.irange(after + 1), count or None)):
        fields = stream.fields_of(old_id)
        if fields is None:
            found.append([show_id(old_id), NULL_ARRAY])
            continue
        group.assign(old_id, member, member.seen, member.pending[old_id].deliveries + 1)
        found.append(show_entry(old_id, fields))
        if client.reply_is_full(len(fields)):
            break
    return found


COMMANDS = [Command("xread", xread, -4, KEYED), Command("xreadgroup", xreadgroup, -7, KEYED)]
