"""Strings: setting and getting them, whole or in part."""

from functools import partial
from typing import Final

from xxhash import xxh3_64_intdigest

from leveret.core.base.message import NEVER
from leveret.core.keys.database import Key
from leveret.core.keys.notifications import GENERIC
from leveret.core.keys.strings import String
from leveret.protocols.resp.arguments import Options, integer, within
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands import placing
from leveret.protocols.resp.commands.expiry import EX, PX, UNITS, Unit, read_time, set_expiry
from leveret.protocols.resp.replies import OK, error, syntax_error, wrong_arity, wrong_type
from leveret.protocols.resp.table import (
    ALSO_READS,
    EVERY_WORD,
    GROWS,
    READ_ONLY,
    WRITES,
    Command,
    KeySpec,
)

KEEP: Final = -1  # In place of a time.
COMPARISONS: Final = (b"ifeq", b"ifne", b"ifdeq", b"ifdne")
_PRESENCES: Final = (b"nx", b"xx")
_FOR_SET: Final = frozenset([*_PRESENCES, *COMPARISONS, *UNITS, b"keepttl", b"get"])
_FOR_MSETEX: Final = frozenset([*_PRESENCES, *UNITS, b"keepttl"])
_FOR_GETEX: Final = frozenset([*UNITS, b"persist"])


def _as_string(key: Key | None) -> String | None:
    if key is None or isinstance(key, String):
        return key
    raise wrong_type()


def create(client: RespClient, name: bytes) -> String:
    string = String(client.database(), name)
    string.database.add(string)
    return string


def _value(string: String | None) -> bytes | None:
    return None if string is None else string.value()


class SetOptions:
    """One condition and one lifetime, each of which may be said again."""

    def __init__(self, words: list[bytes], start: int, allowed: frozenset[bytes]) -> None:
        self.gets = False
        self.condition = self.compared = self.lifetime = self._amount = b""
        options = Options(words, start)
        while options.left():
            word = options.value().lower()
            has_value = word in UNITS or word in COMPARISONS
            if word not in allowed or (has_value and not options.left()):
                raise syntax_error()
            value = options.value() if has_value else b""
            if word == b"get":
                self.gets = True
            elif word in _PRESENCES or word in COMPARISONS:
                self.condition, self.compared = _only(self.condition, word), value
            else:
                self.lifetime, self._amount = _only(self.lifetime, word), value
        self._unit = UNITS.get(self.lifetime)
        self.compares = self.condition in COMPARISONS

    def expiry(self, client: RespClient) -> int:
        if self._unit is not None:
            return read_time(client, self._unit, self._amount)
        return KEEP if self.lifetime == b"keepttl" else NEVER

    def admits(self, old: Key | None) -> bool:
        if self.compares:
            return _compare(_as_string(old), self.condition, self.compared)
        return self.condition == b"" or (old is None) == (self.condition == b"nx")


_PLAIN: Final = SetOptions([], 0, _FOR_SET)


def _only(earlier: bytes, word: bytes) -> bytes:
    if earlier and earlier != word:
        raise syntax_error()
    return word


def _digest(string: String) -> bytes:
    return b"%016x" % (xxh3_64_intdigest(string.value()),)


def _compare(string: String | None, comparison: bytes, other: bytes) -> bool:
    if string is None:
        is_equal = False
    elif comparison in (b"ifeq", b"ifne"):
        is_equal = string.value() == other
    elif len(other) == 16:
        is_equal = _digest(string) == other.lower()
    else:
        raise error("must be exactly 16 hexadecimal characters")
    return is_equal == comparison.endswith(b"eq")


def _assign(client: RespClient, name: bytes, value: bytes, expires: int) -> None:
    """After `placing.target`."""
    database = client.database()
    old = database.keys.get(name)
    if expires == KEEP:
        time = NEVER if old is None else old.expires
    elif (time := expires) != NEVER and time <= client.now():
        if old is not None:
            placing.note_deletion(client, old)
            database.delete(old)
        return
    if isinstance(old, String):
        string = old
        placing.announce_replacement(database, old, old)
    else:
        string = String(database, name)
        placing.install(client, old, string)
    string.assign(value)
    if time != string.expires:
        string.expire_at(time)
    string.changed("set")
    if expires not in (KEEP, NEVER):
        database.announce(GENERIC, "expire", name)


def set_(client: RespClient, words: list[bytes]) -> object:
    """SET key value [NX | XX | IFEQ, IFNE value | IFDEQ, IFDNE digest] [GET] [EX n | KEEPTTL]"""
    name, options = words[1], _PLAIN if len(words) == 3 else SetOptions(words, 3, _FOR_SET)
    expires, old = options.expiry(client), placing.target(client, name, "string")
    if options.compares:
        client.require_key(name, "read")
    before = _value(client.typed(String, name, "read")) if options.gets else None
    if not options.admits(old):
        return before
    _assign(client, name, words[2], expires)
    return before if options.gets else OK


def set_expiring(unit: Unit, client: RespClient, words: list[bytes]) -> object:
    """SETEX or PSETEX key time value"""
    expires = read_time(client, unit, words[2])
    placing.target(client, words[1], "string")
    _assign(client, words[1], words[3], expires)
    return OK


def getset(client: RespClient, words: list[bytes]) -> object:
    return set_(client, [*words, b"get"])


def _set_all(client: RespClient, pairs: list[bytes], condition: bytes, expires: int) -> int:
    if len(pairs) % 2:
        raise wrong_arity(client.command.name)
    present = [placing.target(client, name, "string") is not None for name in pairs[::2]]
    if (condition == b"nx" and any(present)) or (condition == b"xx" and not all(present)):
        return 0
    for at in range(0, len(pairs), 2):
        _assign(client, pairs[at], pairs[at + 1], expires)
    return 1


def mset(client: RespClient, words: list[bytes]) -> object:
    _set_all(client, words[1:], b"", NEVER)
    return OK


def set_if_absent(client: RespClient, words: list[bytes]) -> object:
    """SETNX or MSETNX key value ..."""
    return _set_all(client, words[1:], b"nx", NEVER)


def msetex(client: RespClient, words: list[bytes]) -> object:
    """MSETEX count key value ... [NX | XX] [EX n | KEEPTTL]"""
    end = 2 + 2 * within(words[1], 1, 2**31 - 1, "invalid numkeys value")
    if end > len(words):
        raise error("wrong number of key-value pairs")
    options = SetOptions(words, end, _FOR_MSETEX)
    return _set_all(client, words[2:end], options.condition, options.expiry(client))


def get(client: RespClient, words: list[bytes]) -> object:
    return _value(client.typed(String, words[1], "read"))


def mget(client: RespClient, words: list[bytes]) -> object:
    keys = [client.key(name, "read") for name in words[1:]]
    client.add_to_reply(sum([key.length for key in keys if isinstance(key, String)]))
    return [key.value() if isinstance(key, String) else None for key in keys]


def getex(client: RespClient, words: list[bytes]) -> object:
    """GETEX key [EX n | PERSIST]"""
    options, string = SetOptions(words, 2, _FOR_GETEX), client.typed(String, words[1], "read")
    value = _value(string)
    if string is not None and options.lifetime:
        client.require_key(words[1], "configure")
        set_expiry(client, string, options.expiry(client))
    return value


def getdel(client: RespClient, words: list[bytes]) -> object:
    client.require_key(words[1], "configure")
    string = client.typed(String, words[1], "read")
    value = _value(string)
    if string is not None:
        string.database.delete(string)
    return value


def delex(client: RespClient, words: list[bytes]) -> object:
    """DELEX key [IFEQ, IFNE value | IFDEQ, IFDNE digest]"""
    if len(words) not in (2, 4):
        raise wrong_arity("delex")
    client.require_key(words[1], "configure")
    key = client.key(words[1], "read" if len(words) == 4 else "configure")
    if key is None:
        return 0
    if len(words) == 4:
        if not isinstance(key, String):
            raise error("Key should be of string type if conditions are specified")
        if words[2].lower() not in COMPARISONS:
            raise error("Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
        if not _compare(key, words[2].lower(), words[3]):
            return 0
    placing.note_deletion(client, key)
    key.database.delete(key)
    return 1


def digest(client: RespClient, words: list[bytes]) -> object:
    string = client.typed(String, words[1], "read")
    return None if string is None else _digest(string)


def strlen(client: RespClient, words: list[bytes]) -> object:
    string = client.typed(String, words[1], "read")
    return 0 if string is None else string.length


def getrange(client: RespClient, words: list[bytes]) -> object:
    """GETRANGE key first last. Unlike a list's, a last index before the start means the first."""
    first, last = integer(words[2]), integer(words[3])
    string = client.typed(String, words[1], "read")
    if string is None or last < first < 0:
        return b""
    return string.part(_index(first, string.length), _index(last, string.length) + 1)


def _index(index: int, length: int) -> int:
    return max(0, index + length) if index < 0 else min(index, length)


def _overwrite(client: RespClient, name: bytes, old: String | None, at: int, part: bytes) -> int:
    limit = client.node.tuning.max_message_size
    if at + len(part) > limit:
        raise error(f"string exceeds maximum allowed size (max_message_size, {limit} bytes)")
    string = old or create(client, name)
    string.overwrite(at, part)
    string.changed(client.command.name)
    return string.length


def append(client: RespClient, words: list[bytes]) -> object:
    string = client.typed(String, words[1], "write")
    return _overwrite(client, words[1], string, 0 if string is None else string.length, words[2])


def setrange(client: RespClient, words: list[bytes]) -> object:
    """SETRANGE key offset part"""
    offset = integer(words[2])
    if offset < 0:
        raise error("offset is out of range")
    string = client.typed(String, words[1], "write")
    if not words[3]:
        return 0 if string is None else string.length
    return _overwrite(client, words[1], string, offset, words[3])


COMMANDS = [
    Command("append", append, 3, GROWS),
    Command("delex", delex, -2, WRITES | ALSO_READS),
    Command("digest", digest, 2, READ_ONLY),
    Command("get", get, 2, READ_ONLY),
    Command("getdel", getdel, 2, WRITES | ALSO_READS),
    Command("getex", getex, -2, WRITES | ALSO_READS),
    Command("getrange", getrange, 4, READ_ONLY),
    Command("getset", getset, 3, GROWS | ALSO_READS),
    Command("mget", mget, -2, READ_ONLY, EVERY_WORD),
    Command("mset", mset, -3, GROWS, KeySpec(1, -1, 2)),
    Command("msetex", msetex, -4, GROWS, KeySpec(step=2, count_at=1)),
    Command("msetnx", set_if_absent, -3, GROWS, KeySpec(1, -1, 2)),
    Command("psetex", partial(set_expiring, PX), 4, GROWS),
    Command("set", set_, -3, GROWS | ALSO_READS),
    Command("setex", partial(set_expiring, EX), 4, GROWS),
    Command("setnx", set_if_absent, 3, GROWS),
    Command("setrange", setrange, 4, GROWS),
    Command("strlen", strlen, 2, READ_ONLY),
    Command("substr", getrange, 4, READ_ONLY),
]
