"""What is known of a command before it runs."""

from collections.abc import Callable
from typing import Any, Final, Generic, NamedTuple, TypeVar

from leveret.protocols.resp.arguments import is_integer
from leveret.protocols.resp.replies import error, shown, wrong_arity

Caller = TypeVar("Caller")

# A reply waits until the keys that its command names are stored. This one waits for all of them.
ALL_KEYS: Final = 1
GROWS: Final = 2  # It writes, and is refused while there is an alarm.
BEFORE_LOGIN: Final = 4
WHILE_SUBSCRIBED: Final = 8
NOT_QUEUED: Final = 16  # Runs at once, even after MULTI.
READ_ONLY: Final = 32  # It reads keys. It can be run again, and nobody can tell.
WRITES: Final = 64  # But it takes no more room.
BLOCKS: Final = 128
NO_SCRIPT: Final = 256
PUBLISHES: Final = 512
ALSO_READS: Final = 1024  # So a key that it reads and does not find is notified as a miss.
WHILE_BUSY: Final = 2048  # A long script does not hold it up.
RUNS_TRANSACTION: Final = 4096
RUNS_SCRIPT: Final = 8192
CROSSES_BRIDGE: Final = 16384  # What it publishes reaches AMQP too.

_LEFT_OUT: Final = {
    name.encode(): subject
    for subject, names in {
        "bitmaps": "bitcount bitfield bitfield_ro bitop bitpos getbit setbit",
        "HyperLogLog": "pfadd pfcount pfdebug pfmerge pfselftest",
        "geo commands": """geoadd geodist geohash geopos georadius georadius_ro georadiusbymember
            georadiusbymember_ro geosearch geosearchstore""",
        "arrays": """arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems
            arlen armget armset arnext arop arring arscan arseek arset""",
        "functions": "fcall fcall_ro function",
        "SORT": "sort sort_ro",
        "DUMP, RESTORE and MIGRATE": "dump restore restore-asking migrate",
        "modules": """module vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember
            vrange vrem vsetattr vsim""",
        "replication": "failover psync replconf replicaof slaveof sync",
        "Redis Cluster": "asking cluster readonly readwrite trimslots",
        "ACL: its users and permissions are RabbitMQ's": "acl",
        "snapshots: every write is stored, and `leveret backup` makes a copy": """bgrewriteaof
            bgsave save""",
        "the commands for Redis's insides": """debug hotkeys latency lolwut memory monitor object
            shutdown slowlog""",
    }.items()
    for name in names.split()
}


def why_left_out(name: bytes) -> str:
    """The end of an error's text, if it is a command that Redis has."""
    subject = _LEFT_OUT.get(name.lower())
    return "" if subject is None else f": Leveret leaves out {subject}"


class KeySpec(NamedTuple):
    """Which words of a request are keys, as COMMAND tells it."""

    first: int = 0
    last: int = 0  # A negative one counts from the end.
    step: int = 1
    count_at: int = 0  # The word that counts more keys, which follow it.
    after: bytes = b""  # A word after which the first half of the rest are keys.

    def among(self, words: list[bytes]) -> list[bytes]:
        """Those that are there, if the request is malformed."""
        if self.after:
            lowered = [word.lower() for word in words]
            rest = words[lowered.index(self.after) + 1 :] if self.after in lowered else []
            return rest[: len(rest) // 2]
        found = words[self.first : self.last % len(words) + 1 : self.step] if self.first else []
        if self.count_at and is_integer(words[self.count_at]):
            count = max(0, int(words[self.count_at]))
            found += words[self.count_at + 1 :: self.step][: min(count, len(words))]
        return found


NO_KEY: Final = KeySpec()
ONE_KEY: Final = KeySpec(1, 1)
TWO_KEYS: Final = KeySpec(1, 2)
EVERY_WORD: Final = KeySpec(1, -1)
ALL_BUT_TIMEOUT: Final = KeySpec(1, -2)
AFTER_SUBCOMMAND: Final = KeySpec(2, 2)
COUNTED: Final = KeySpec(count_at=1)
COUNTED_SECOND: Final = KeySpec(count_at=2)


class Command(Generic[Caller]):
    def __init__(
        self,
        name: str,
        handler: Callable[[Caller, list[bytes]], object],
        arity: int,
        flags: int = 0,
        keys: KeySpec | None = None,
    ) -> None:
        """`arity` counts the name too. If it is negative, that is the least."""
        self.name = name
        self.handler = handler
        self.arity = arity
        self.flags = flags
        names_a_key = flags & (READ_ONLY | WRITES | GROWS) and not flags & ALL_KEYS
        self.keys = keys or (ONE_KEY if names_a_key else NO_KEY)

    def may_write(self) -> bool:
        changing = WRITES | GROWS | PUBLISHES | RUNS_SCRIPT
        return self.flags & changing != 0 and not self.flags & READ_ONLY


# Before a client's first, as CLIENT LIST shows it.
NO_COMMAND: Final[Command[Any]] = Command("NULL", lambda client, words: None, 1)


class CommandTable(Generic[Caller]):
    def __init__(self, groups: dict[str, list[Command[Caller]]]) -> None:
        self.groups = groups
        self.commands = {each.name.encode(): each for group in groups.values() for each in group}
        self._families = {name.partition(b"|")[0] for name in self.commands if b"|" in name}
        self._as_sent = {
            spelling: command
            for name, command in self.commands.items()
            if b"|" not in name and name not in self._families
            for spelling in (name, name.upper())
        }

    def find(self, words: list[bytes]) -> Command[Caller]:
        command = self._as_sent.get(words[0])
        if command is None:
            command = self._search(words)
        if len(words) != command.arity and not 0 < -command.arity <= len(words):
            raise wrong_arity(command.name)
        return command

    def _search(self, words: list[bytes]) -> Command[Caller]:
        name = words[0].lower()
        if name in self._families:
            if len(words) == 1:
                if name in self.commands:
                    return self.commands[name]
                raise wrong_arity(shown(name))
            command = self.commands.get(name + b"|" + words[1].lower())
            if command is None:
                raise error(
                    f"unknown subcommand '{shown(words[1])}'. Try {shown(name).upper()} HELP."
                )
            return command
        if name in self._as_sent:
            return self._as_sent[name]
        unknown = f"unknown command '{shown(words[0])}'"
        if name in _LEFT_OUT:
            raise error(f"{unknown}{why_left_out(name)}")
        given = "".join([f"'{shown(word)}' " for word in words[1:9]])
        raise error(f"{unknown}, with args beginning with: {given}" if given else unknown)
