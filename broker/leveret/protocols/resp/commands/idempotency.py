"""XADD's options IDMP and IDMPAUTO, and the commands that go with them."""

from typing import Final

from leveret.core.keys.idempotency import Token, digest
from leveret.core.keys.rows import pack_items
from leveret.core.keys.streams import Stream
from leveret.protocols.resp.arguments import Options, entry_id, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import OK, error, syntax_error
from leveret.protocols.resp.table import GROWS, WRITES, Command

MAX_RECEIPTS = 1_000_000
SETTINGS: Final = {"IDMP-DURATION": (86_400, "seconds"), "IDMP-MAXSIZE": (10_000, "entries")}


def read_producer(options: Options, is_repeat: bool) -> list[bytes]:
    """IDMP producer message | IDMPAUTO producer, as those ids."""
    option = "IDMP" if options.take(b"idmp", 2) else options.take(b"idmpauto", 1) and "IDMPAUTO"
    if not option:
        return []
    if is_repeat:
        raise error("syntax error, IDMP/IDMPAUTO specified multiple times")
    ids = [options.value() for _ in range(2 if option == "IDMP" else 1)]
    if not all(ids):
        kind = "idempotent" if ids[0] else "producer"
        raise error(f"syntax error, {option} requires a non-empty {kind} ID")
    return ids


def token_for(ids: list[bytes], fields: list[bytes]) -> Token:
    """A message with no id of its own is known by its fields, in whatever order."""
    if len(ids) == 2:
        return Token(digest(ids[0]), digest(b"=" + ids[1]))
    pairs = sorted(zip(fields[::2], fields[1::2], strict=True))
    return Token(digest(ids[0]), digest(b"*" + pack_items([each for p in pairs for each in p])))


def find_original(stream: Stream, token: Token) -> int | None:
    """If there is none, the token can be recorded."""
    known = stream.idempotency()
    original = known.find(token)
    if original is None and len(known.receipts) >= MAX_RECEIPTS and not known.displaces(token):
        raise error(
            f"a stream may track at most {MAX_RECEIPTS} idempotent IDs: "
            "lower its IDMP-DURATION or IDMP-MAXSIZE"
        )
    return original


def _existing(client: RespClient, name: bytes, action: str) -> Stream:
    stream = client.typed(Stream, name, action)
    if stream is None:
        raise error("no such key")
    return stream


def xcfgset(client: RespClient, words: list[bytes]) -> object:
    """XCFGSET key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]"""
    stream, options = _existing(client, words[1], "configure"), Options(words, 2)
    given: dict[str, int] = {}
    while options.left():
        name = options.value().upper().decode("latin-1")
        if name not in SETTINGS or not options.left():
            raise syntax_error()
        if name in given:
            raise error(f"{name} specified multiple times")
        given[name], (most, unit) = integer(options.value()), SETTINGS[name]
        if not 1 <= given[name] <= most:
            raise error(f"{name} must be between 1 and {most} {unit}")
    if not given:
        raise error("At least one parameter must be specified")
    known = stream.idempotency()
    known.configure(
        given.get("IDMP-DURATION", known.seconds), given.get("IDMP-MAXSIZE", known.size)
    )
    return OK


def xidmprecord(client: RespClient, words: list[bytes]) -> object:
    """XIDMPRECORD key producer message id"""
    added = entry_id(words[4])
    if not words[2] or not words[3]:
        raise error(f"{'idempotent' if words[2] else 'producer'} ID must be non-empty")
    stream, token = _existing(client, words[1], "write"), token_for(words[2:4], [])
    if next(stream.scan(added, added), None) is None:
        raise error("No such message in stream")
    original = find_original(stream, token)
    if original is None:
        stream.idempotency().record(token, added)
    elif original != added:
        raise error("IID already exists for this producer with a different stream ID")
    return OK


COMMANDS = [
    Command("xcfgset", xcfgset, -2, WRITES),
    Command("xidmprecord", xidmprecord, 5, GROWS),
]
