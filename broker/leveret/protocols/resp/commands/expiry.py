"""When a key expires."""

from functools import partial
from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.keys.database import Key
from leveret.core.keys.notifications import GENERIC
from leveret.protocols.resp.arguments import LARGEST, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import ReplyError, error, shown
from leveret.protocols.resp.table import READ_ONLY, WRITES, Command

CONDITIONS: Final = (b"nx", b"xx", b"gt", b"lt")


class Unit:
    """How a time is given."""

    def __init__(self, milliseconds: int, is_absolute: bool) -> None:
        self.milliseconds = milliseconds
        self._is_absolute = is_absolute

    def to_time(self, client: RespClient, amount: int) -> int:
        return amount * self.milliseconds + (0 if self._is_absolute else client.now())

    def from_time(self, client: RespClient, time: int, round_up: bool = False) -> int:
        """-1 if there is none."""
        if time == NEVER:
            return -1
        slack = self.milliseconds - 1 if round_up else self.milliseconds // 2
        return (time - self.to_time(client, 0) + slack) // self.milliseconds


EX: Final = Unit(1000, False)
PX: Final = Unit(1, False)
EXAT: Final = Unit(1000, True)
PXAT: Final = Unit(1, True)
UNITS: Final = {b"ex": EX, b"px": PX, b"exat": EXAT, b"pxat": PXAT}


def invalid_time(client: RespClient) -> ReplyError:
    return error(f"invalid expire time in '{client.command.name}' command")


def read_time(client: RespClient, unit: Unit, text: bytes) -> int:
    """That of an option such as SET's EX, which must be positive."""
    amount = integer(text)
    time = unit.to_time(client, amount)
    if amount <= 0 or time > LARGEST:
        raise invalid_time(client)
    return min(time, NEVER - 1)


def holds(condition: bytes, old: int, new: int) -> bool:
    if condition in (b"nx", b"xx"):
        return (old == NEVER) == (condition == b"nx")
    return new > old if condition == b"gt" else new < old


def set_expiry(client: RespClient, key: Key, time: int) -> bool:
    """A time that is past deletes it. Returns whether anything has changed."""
    if time <= client.now():
        key.database.delete(key)
    elif time != NEVER or key.expires != NEVER:
        key.expire_at(time)
        key.changed()
        key.database.announce(GENERIC, "persist" if time == NEVER else "expire", key.name)
    else:
        return False
    return True


def expire(unit: Unit, client: RespClient, words: list[bytes]) -> object:
    """EXPIRE key time [NX | XX | GT | LT]"""
    conditions = _read_conditions(words[3:]) if len(words) > 3 else []
    amount = integer(words[2])
    time = unit.to_time(client, amount)
    if time > LARGEST or amount * unit.milliseconds < -LARGEST - 1:
        raise invalid_time(client)
    key, time = client.key(words[1], "configure"), min(time, NEVER - 1)
    if key is None or not all(holds(each, key.expires, time) for each in conditions):
        return 0
    return int(set_expiry(client, key, time))


def _read_conditions(words: list[bytes]) -> list[bytes]:
    for word in words:
        if word.lower() not in CONDITIONS:
            raise error(f"Unsupported option {shown(word)}")
    conditions = {word.lower() for word in words}
    if b"nx" in conditions and len(conditions) > 1:
        raise error("NX and XX, GT or LT options at the same time are not compatible")
    if {b"gt", b"lt"} <= conditions:
        raise error("GT and LT options at the same time are not compatible")
    return list(conditions)


def persist(client: RespClient, words: list[bytes]) -> object:
    key = client.key(words[1], "configure")
    return int(key is not None and set_expiry(client, key, NEVER))


def time_to_live(unit: Unit, client: RespClient, words: list[bytes]) -> object:
    key = client.key(words[1], "read")
    return -2 if key is None else unit.from_time(client, key.expires)


COMMANDS = [
    Command("expire", partial(expire, EX), -3, WRITES),
    Command("expireat", partial(expire, EXAT), -3, WRITES),
    Command("expiretime", partial(time_to_live, EXAT), 2, READ_ONLY),
    Command("persist", persist, 2, WRITES),
    Command("pexpire", partial(expire, PX), -3, WRITES),
    Command("pexpireat", partial(expire, PXAT), -3, WRITES),
    Command("pexpiretime", partial(time_to_live, PXAT), 2, READ_ONLY),
    Command("pttl", partial(time_to_live, PX), 2, READ_ONLY),
    Command("ttl", partial(time_to_live, EX), 2, READ_ONLY),
]
