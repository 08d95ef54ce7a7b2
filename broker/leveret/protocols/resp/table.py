"""What is known of a command before it runs."""

from collections.abc import Callable
from typing import Final, Generic, TypeVar

from leveret.protocols.resp.replies import error, shown

Caller = TypeVar("Caller")

# A reply waits until the keys that its command names are stored. This one waits for all of them.
ALL_KEYS: Final = 1
GROWS: Final = 2  # Refused while there is an alarm.
BEFORE_LOGIN: Final = 4
WHILE_SUBSCRIBED: Final = 8
NOT_QUEUED: Final = 16  # Runs at once, even after MULTI.
READ_ONLY: Final = 32  # It can be run again, and nobody can tell.

# The commands that people are most likely to try, of those that are not about messaging.
_CACHE_COMMANDS: Final = frozenset(
    b"""append decr decrby eval evalsha get getdel getex getset hdel hexists hget hgetall hincrby
    hkeys hlen hmget hmset hset hsetnx incr incrby mget mset msetnx pfadd psetex sadd scard script
    set setbit setex setnx sismember smembers sort spop srem strlen zadd zcard zpopmin zrange
    zrangebyscore zrem zrevrangebyscore zscore""".split()
)


class Command(Generic[Caller]):
    def __init__(
        self,
        name: str,
        handler: Callable[[Caller, list[bytes]], object],
        arity: int,
        flags: int = 0,
    ) -> None:
        """`arity` counts the name too. If it is negative, that is the least."""
        self.name = name
        self.handler = handler
        self.arity = arity
        self.flags = flags


class CommandTable(Generic[Caller]):
    def __init__(self, commands: list[Command[Caller]]) -> None:
        self.commands = {command.name.encode(): command for command in commands}
        self._families = {name.partition(b"|")[0] for name in self.commands if b"|" in name}
        self._as_sent = {
            spelling: command
            for name, command in self.commands.items()
            if b"|" not in name
            for spelling in (name, name.upper())
        }

    def find(self, words: list[bytes]) -> Command[Caller]:
        command = self._as_sent.get(words[0]) or self._search(words)
        if len(words) != command.arity and not 0 < -command.arity <= len(words):
            raise error(f"wrong number of arguments for '{command.name}' command")
        return command

    def _search(self, words: list[bytes]) -> Command[Caller]:
        name = words[0].lower()
        if name in self._families:
            if len(words) == 1:
                raise error(f"wrong number of arguments for '{shown(name)}' command")
            command = self.commands.get(name + b"|" + words[1].lower())
            if command is None:
                raise error(
                    f"unknown subcommand '{shown(words[1])}'. Try {shown(name).upper()} HELP."
                )
            return command
        if name in self._as_sent:
            return self._as_sent[name]
        unknown = f"unknown command '{shown(words[0])}'"
        if name in _CACHE_COMMANDS:
            raise error(
                f"{unknown}: Leveret is for messaging (pub/sub, lists, streams), not a cache"
            )
        given = "".join([f"'{shown(word)}' " for word in words[1:9]])
        raise error(f"{unknown}, with args beginning with: {given}" if given else unknown)
