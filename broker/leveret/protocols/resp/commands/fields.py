"""The commands of a hash that take FIELDS count field ..., most of them for its fields' times."""

from functools import partial

from leveret.core.base.message import NEVER
from leveret.core.keys.hashes import LATEST_TIME, Hash
from leveret.protocols.resp.arguments import Options, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.expiry import (
    CONDITIONS,
    EX,
    EXAT,
    PX,
    PXAT,
    UNITS,
    Unit,
    holds,
    invalid_time,
)
from leveret.protocols.resp.commands.hashes import create, values_of
from leveret.protocols.resp.replies import error, shown
from leveret.protocols.resp.table import GROWS, READ_ONLY, WRITES, Command

NO_FIELD, NO_TIME, NOT_MET, DONE, DELETED = range(-2, 3)


def _only_fields(words: list[bytes]) -> list[bytes]:
    if words[2].lower() != b"fields":
        raise error("Mandatory argument FIELDS is missing or not at the right position")
    if integer(words[3], "Number of fields must be a positive integer", 1) != len(words) - 4:
        raise error("The `numfields` parameter must match the number of arguments")
    return words[4:]


def _read_time(client: RespClient, unit: Unit, text: bytes) -> int:
    amount = integer(text)
    if amount < 0:
        raise error("invalid expire time, must be >= 0")
    time = unit.to_time(client, amount)
    if time > LATEST_TIME:
        raise invalid_time(client)
    return time


class FieldOptions:
    """The fields, and before or after them at most one condition and one lifetime."""

    def __init__(self, client: RespClient, conditions: tuple[bytes, ...], bare: bytes) -> None:
        """`bare` is the lifetime that has no time after it. With none, it takes no lifetime."""
        self.fields: list[bytes] = []
        self.condition = self.lifetime = b""
        self.time = NEVER
        self._client = client
        self._conditions = conditions
        self._bare = bare

    def read(self, options: Options, words_per_field: int) -> "FieldOptions":
        while options.left():
            given = options.value()
            word = given.lower()
            if word == b"fields":
                self._read_fields(options, words_per_field)
            elif word in self._conditions:
                self._read_condition(word)
            elif self._bare and (word in UNITS or word == self._bare):
                self._read_lifetime(word, options)
            else:
                raise error(f"unknown argument: {shown(given)}")
        if not self.fields:
            raise error("missing FIELDS argument")
        return self

    def _read_fields(self, options: Options, words_per_field: int) -> None:
        if self.fields:
            raise error("FIELDS keyword specified multiple times")
        if options.left() < 2:
            raise error("FIELDS requires at least numfields and one field argument")
        complaint = "Parameter `numFields` should be greater than 0"
        count = integer(options.value(), "invalid number of fields" if self._bare else complaint, 1)
        if count * words_per_field > options.left():
            raise error("wrong number of arguments")
        self.fields = [options.value() for _ in range(count * words_per_field)]

    def _read_condition(self, word: bytes) -> None:
        if self.condition and self._bare:
            raise error("Only one of FXX or FNX arguments can be specified")
        if self.condition not in (b"", word):
            raise error("Multiple condition flags specified")
        self.condition = word

    def _read_lifetime(self, word: bytes, options: Options) -> None:
        if self.lifetime:
            choices = f"EX, PX, EXAT, PXAT or {self._bare.decode().upper()}"
            raise error(f"Only one of {choices} arguments can be specified")
        self.lifetime = word
        if word in UNITS:
            if not options.left():
                raise error("missing expire time")
            self.time = _read_time(self._client, UNITS[word], options.value())


def _retime(
    client: RespClient, target: Hash | None, fields: list[bytes], time: int, condition: bytes = b""
) -> list[int]:
    """Returns what became of each field."""
    if target is None:
        return [NO_FIELD] * len(fields)
    now = client.now()
    outcomes = [_retime_field(target, field, time, condition, now) for field in fields]
    if DELETED in outcomes:
        target.finish_change("hdel")
    elif DONE in outcomes:
        target.changed("hpersist" if time == NEVER else "hexpire")
    return outcomes


def _retime_field(target: Hash, field: bytes, time: int, condition: bytes, now: int) -> int:
    if field not in target.members:
        return NO_FIELD
    if time == target.expiry_of(field) == NEVER:
        return NO_TIME
    if condition and not holds(condition, target.expiry_of(field), time):
        return NOT_MET
    if time <= now:
        target.remove(field)
        return DELETED
    target.expire_field_at(field, time)
    return DONE


def hexpire(unit: Unit, client: RespClient, words: list[bytes]) -> object:
    """HEXPIRE key time [NX | XX | GT | LT] FIELDS count field ..."""
    target, time = client.typed(Hash, words[1], "write"), _read_time(client, unit, words[2])
    request = FieldOptions(client, CONDITIONS, b"").read(Options(words, 3), 1)
    return _retime(client, target, request.fields, time, request.condition)


def hpersist(client: RespClient, words: list[bytes]) -> object:
    return _retime(client, client.typed(Hash, words[1], "write"), _only_fields(words), NEVER)


def httl(unit: Unit, client: RespClient, words: list[bytes]) -> object:
    source = client.typed(Hash, words[1], "read")
    return [
        unit.from_time(client, source.expiry_of(field), round_up=True)
        if source is not None and field in source.members
        else NO_FIELD
        for field in _only_fields(words)
    ]


def hgetdel(client: RespClient, words: list[bytes]) -> object:
    client.require_key(words[1], "write")
    source, fields = client.typed(Hash, words[1], "read"), _only_fields(words)
    if source is None:
        return [None] * len(fields)
    values = {field: source.members.get(field) for field in fields}
    source.remove_all(fields, "hdel")
    return [values.pop(field, None) for field in fields]


def hgetex(client: RespClient, words: list[bytes]) -> object:
    """HGETEX key [EX n | PERSIST] FIELDS count field ..."""
    source = client.typed(Hash, words[1], "read")
    request = FieldOptions(client, (), b"persist").read(Options(words, 2), 1)
    values = values_of(client, source, request.fields)
    if not request.lifetime:
        return values
    client.require_key(words[1], "write")
    outcomes = _retime(client, source, request.fields, request.time)
    return [
        None if each == NO_FIELD else value for value, each in zip(values, outcomes, strict=True)
    ]


def hsetex(client: RespClient, words: list[bytes]) -> object:
    """HSETEX key [FNX | FXX] [EX n | KEEPTTL] FIELDS count field value ..."""
    request = FieldOptions(client, (b"fnx", b"fxx"), b"keepttl").read(Options(words, 2), 2)
    old, fields = client.typed(Hash, words[1], "write"), request.fields[::2]
    present = [old is not None and field in old.members for field in fields]
    if request.condition and (any(present) if request.condition == b"fnx" else not all(present)):
        return 0
    target = old or create(client, words[1])
    for field, value in zip(fields, request.fields[1::2], strict=True):
        keeps_time = request.lifetime == b"keepttl"
        target.assign(field, value, target.expiry_of(field) if keeps_time else NEVER)
    target.changed("hset")
    if request.time != NEVER:
        _retime(client, target, fields, request.time)
    return 1


COMMANDS = [
    Command("hexpire", partial(hexpire, EX), -6, WRITES),
    Command("hexpireat", partial(hexpire, EXAT), -6, WRITES),
    Command("hexpiretime", partial(httl, EXAT), -5, READ_ONLY),
    Command("hgetdel", hgetdel, -5, WRITES),
    Command("hgetex", hgetex, -5, WRITES),
    Command("hpersist", hpersist, -5, WRITES),
    Command("hpexpire", partial(hexpire, PX), -6, WRITES),
    Command("hpexpireat", partial(hexpire, PXAT), -6, WRITES),
    Command("hpexpiretime", partial(httl, PXAT), -5, READ_ONLY),
    Command("hpttl", partial(httl, PX), -5, READ_ONLY),
    Command("hsetex", hsetex, -6, GROWS),
    Command("httl", partial(httl, EX), -5, READ_ONLY),
]
