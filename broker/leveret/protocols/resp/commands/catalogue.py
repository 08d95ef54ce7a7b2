"""COMMAND. All that it tells comes from the table."""

from leveret.core.keys.glob import compile_glob
from leveret.protocols.resp import table
from leveret.protocols.resp.arguments import is_integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import Raw, ReplyError, Unordered, error, syntax_error
from leveret.protocols.resp.table import Command

MAX_NAMES = 1000
_WRITES = table.WRITES | table.GROWS
_FLAGS = {
    "write": _WRITES,
    "readonly": table.READ_ONLY,
    "denyoom": table.GROWS,
    "noscript": table.NO_SCRIPT,
    "blocking": table.BLOCKS,
    "no_auth": table.BEFORE_LOGIN,
}
_CATEGORIES = {"read": table.READ_ONLY, "write": _WRITES, "blocking": table.BLOCKS}
_CATEGORY_OF_GROUP = {
    "generic": "keyspace",
    "sorted-set": "sortedset",
    "transactions": "transaction",
}


class Listing:
    """A command, or a family such as CLIENT, which has subcommands in place of a handler."""

    def __init__(self, name: str, group: str) -> None:
        self.name, self.group = name, group
        self.arity, self.flags, self.keys = -2, 0, table.NO_KEY
        self.subcommands: list[Listing] = []

    def categories(self) -> list[str]:
        names = [name for name, flags in _CATEGORIES.items() if self.flags & flags]
        if self.group != "server":
            names.append(_CATEGORY_OF_GROUP.get(self.group, self.group))
        return names

    def key_flags(self) -> Unordered:
        """The table does not say what becomes of each key, so this is the most that may."""
        if self.group == "pubsub":
            return _words(["not_key"])  # But a shard's channel.
        return _words(
            ["RO", "access"] if self.flags & table.READ_ONLY else ["RW", "access", "update"]
        )

    def info(self) -> object:
        keys = self.keys
        flags = [name for name, bits in _FLAGS.items() if self.flags & bits]
        flags += ["pubsub"] * (
            self.group == "pubsub" and self.name not in ("pubsub", "pubsub|help")
        )
        flags += ["movablekeys"] * bool(keys.count_at or keys.after)
        return [
            self.name, self.arity, _words(flags),
            keys.first, keys.last, keys.step if keys.first else 0,
            _words([f"@{name}" for name in self.categories()]), Unordered([]),
            Unordered([{"flags": self.key_flags(), **search} for search in self._searches()]),
            [each.info() for each in self.subcommands] or Unordered([]),
        ]  # fmt: skip

    def docs(self) -> object:
        needed = range(len(self.name.split("|")), abs(self.arity))
        arguments = [self._argument(position) for position in needed]
        if self.arity < 0:
            more = {"name": "more", "type": "string", "flags": _words(["optional", "multiple"])}
            arguments.append(more)
        summary = f"Arguments: {len(needed)}{' or more' if self.arity < 0 else ''}."
        docs: dict[str, object] = {"summary": summary, "group": self.group, "arguments": arguments}
        if self.subcommands:
            docs["subcommands"] = {each.name: each.docs() for each in self.subcommands}
        return docs

    def _argument(self, position: int) -> dict[str, object]:
        if self.group != "pubsub" and 0 < self.keys.first <= position <= max(
            self.keys.first, self.keys.last
        ):
            return {"name": "key", "type": "key", "key_spec_index": 0}
        return {"name": "argument", "type": "string"}

    def _searches(self) -> list[dict[str, object]]:
        keys, found = self.keys, []
        if keys.first:
            last = keys.last if keys.last < 0 else keys.last - keys.first
            span = _step("range", lastkey=last, keystep=keys.step, limit=0)
            found.append((_step("index", index=keys.first), span))
        if keys.count_at:
            span = _step("keynum", keynumidx=0, firstkey=1, keystep=keys.step)
            found.append((_step("index", index=keys.count_at), span))
        if keys.after:
            begin = _step("keyword", keyword=keys.after.upper(), startfrom=self._earliest_keyword())
            found.append((begin, _step("range", lastkey=-1, keystep=1, limit=2)))
        return [{"begin_search": begin, "find_keys": span} for begin, span in found]

    def _earliest_keyword(self) -> int:
        """The shortest request ends with it, one key and one id."""
        return abs(self.arity) - 3

    def keys_in(self, request: list[bytes]) -> list[bytes]:
        """Empty, if the request is malformed."""
        keys = self.keys
        if keys.count_at:
            count, *rest = request[keys.count_at :]
            if not (is_integer(count) and 0 < int(count) * keys.step <= len(rest)):
                return []
        return keys.among(request[self._earliest_keyword() :] if keys.after else request)


def _step(kind: str, **spec: object) -> object:
    return {"type": kind, "spec": spec}


def _words(words: list[str]) -> Unordered:
    return Unordered([Raw(f"+{word}\r\n".encode()) for word in words])


def _listings(client: RespClient) -> dict[bytes, Listing]:
    found: dict[bytes, Listing] = {}
    for group, commands in client.commands.groups.items():
        for command in commands:
            own = found.setdefault(command.name.encode(), Listing(command.name, group))
            own.arity, own.flags, own.keys = command.arity, command.flags, command.keys
            family, is_subcommand, _ = command.name.partition("|")
            if is_subcommand:
                found.setdefault(family.encode(), Listing(family, group)).subcommands.append(own)
    return found


def _named(client: RespClient, names: list[bytes]) -> list[Listing | None]:
    """With no name, all but the subcommands."""
    if len(names) > MAX_NAMES:
        raise error(f"COMMAND takes at most {MAX_NAMES} names")
    listings = _listings(client)
    names = names or [name for name in listings if b"|" not in name]
    return [listings.get(name.lower()) for name in names]


def info(client: RespClient, words: list[bytes]) -> object:
    """COMMAND [INFO [name ...]]"""
    return [each and each.info() for each in _named(client, words[2:])]


def docs(client: RespClient, words: list[bytes]) -> object:
    """COMMAND DOCS [name ...]"""
    return {each.name: each.docs() for each in _named(client, words[2:]) if each}


def count(client: RespClient, words: list[bytes]) -> object:
    return len(_named(client, []))


def list_(client: RespClient, words: list[bytes]) -> object:
    """COMMAND LIST [FILTERBY MODULE name | ACLCAT category | PATTERN pattern]"""
    listings = _listings(client)
    match [word.lower() for word in words[2:]]:
        case []:
            return list(listings)
        case [b"filterby", b"pattern", pattern]:
            return list(filter(compile_glob(pattern).fullmatch, listings))
        case [b"filterby", b"aclcat", category]:
            wanted = category.decode("latin-1")
            return [name for name, each in listings.items() if wanted in each.categories()]
        case [b"filterby", b"module", _]:
            return []
    raise syntax_error()


def _keys_in(client: RespClient, request: list[bytes]) -> tuple[Listing, list[bytes]]:
    listings, name = _listings(client), request[0].lower()
    listing = listings.get(name)
    if listing and listing.subcommands and len(request) > 1:
        listing = listings.get(name + b"|" + request[1].lower())
    if listing is None or b"|" in name:
        raise error("Invalid command specified")
    if listing.keys == table.NO_KEY or listing.group == "pubsub":
        raise error("The command has no key arguments")
    try:
        client.commands.find(request)
    except ReplyError:
        raise error("Invalid number of arguments specified for command") from None
    names = listing.keys_in(request)
    if not names and listing.group != "scripting":
        raise error("Invalid arguments specified for command")
    return listing, names


def get_keys(client: RespClient, words: list[bytes]) -> object:
    """COMMAND GETKEYS command [argument ...]"""
    return _keys_in(client, words[2:])[1]


def get_keys_and_flags(client: RespClient, words: list[bytes]) -> object:
    listing, names = _keys_in(client, words[2:])
    flags = listing.key_flags()
    return [[name, flags] for name in names]


def help_(client: RespClient, words: list[bytes]) -> object:
    subcommands = _listings(client)[words[0].lower()].subcommands
    return _words(sorted(each.name.partition("|")[2].upper() for each in subcommands)).items


def with_help(commands: list[Command[RespClient]]) -> list[Command[RespClient]]:
    families = sorted({each.name.partition("|")[0] for each in commands if "|" in each.name})
    return [*commands, *(Command(f"{family}|help", help_, 2) for family in families)]


COMMANDS = [
    Command("command", info, -1),
    Command("command|count", count, 2),
    Command("command|docs", docs, -2),
    Command("command|getkeys", get_keys, -3),
    Command("command|getkeysandflags", get_keys_and_flags, -3),
    Command("command|info", info, -2),
    Command("command|list", list_, -2),
]
