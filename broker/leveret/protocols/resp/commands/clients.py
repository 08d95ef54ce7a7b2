"""CLIENT. As in the management API, other users' connections need a tag."""

import re
from urllib.parse import quote

from leveret.core.base.text import to_bytes, to_text
from leveret.core.keys.pause import Pause
from leveret.protocols.resp.arguments import Options, integer
from leveret.protocols.resp.client import RespClient, check_name
from leveret.protocols.resp.replies import (
    OK,
    ReplyError,
    error,
    misused_subcommand,
    shown,
    syntax_error,
    verbatim,
)
from leveret.protocols.resp.table import NO_SCRIPT, Command

MAX_PAUSE = 3_600_000
TYPES = (b"normal", b"pubsub", b"master", b"replica", b"slave")


def printable_name(name: bytes, what: str) -> bytes:
    if not re.fullmatch(rb"[!-~]*", check_name(name)):
        raise error(f"{what} cannot contain spaces, newlines or special characters.")
    return name


def user_name(client: RespClient, name: bytes) -> str:
    """Redis's user `default` stands for the broker's default user."""
    is_alias = name == b"default" and "default" not in client.node.users
    return client.node.default_user if is_alias else to_text(name)


def client_id(client: RespClient, words: list[bytes]) -> object:
    return client.id


def get_name(client: RespClient, words: list[bytes]) -> object:
    return client.client_name or None


def set_name(client: RespClient, words: list[bytes]) -> object:
    client.rename(printable_name(words[2], "Client names"))
    return OK


def set_info(client: RespClient, words: list[bytes]) -> object:
    attribute = shown(words[2].lower())
    if attribute not in ("lib-name", "lib-ver"):
        raise error(f"Unrecognized option '{shown(words[2])}'")
    client.library[attribute] = printable_name(words[3], attribute)
    return OK


def has_tag(client: RespClient, *tags: str) -> bool:
    identity = client.logged_in().identity
    return identity is not None and not set(tags).isdisjoint(identity.tags)


def _reachable(client: RespClient, *tags: str) -> list[RespClient]:
    user, everyone = client.logged_in().user, has_tag(client, *tags)
    return [
        other
        for other, session in client.node.sessions()
        if isinstance(other, RespClient) and (everyone or session.user == user)
    ]


def _of_type(clients: list[RespClient], word: bytes) -> list[RespClient]:
    if word.lower() not in TYPES:
        raise error(f"Unknown client type '{shown(word)}'")
    return [
        each for each in clients if word.lower() == (b"pubsub" if each.subscriptions else b"normal")
    ]


def _lines(clients: list[RespClient]) -> object:
    def line(client: RespClient) -> str:
        fields = client.describe()
        fields["user"] = quote(to_bytes(str(fields["user"])), safe="@")  # It may hold a space.
        return " ".join(f"{name}={value}" for name, value in fields.items()) + "\n"

    return verbatim("".join(map(line, clients)))


def client_info(client: RespClient, words: list[bytes]) -> object:
    return _lines([client])


def client_list(client: RespClient, words: list[bytes]) -> object:
    """CLIENT LIST [TYPE type | ID id ...]"""
    clients, options = _reachable(client, "administrator", "monitoring"), Options(words, 2)
    if len(words) == 4 and options.take(b"type", 1):
        return _lines(_of_type(clients, options.value()))
    if options.take(b"id", 1):
        wanted = {integer(word, "Invalid client ID") for word in words[3:]}
        return _lines([each for each in clients if each.id in wanted])
    if options.left():
        raise syntax_error()
    return _lines(clients)


def _narrow(
    client: RespClient, among: list[RespClient], by: bytes, value: bytes
) -> list[RespClient]:
    if by == b"id":
        wanted = integer(value, "client-id should be greater than 0", 1)
        return [each for each in among if each.id == wanted]
    if by in (b"addr", b"laddr"):
        return [each for each in among if each.describe()[to_text(by)] == to_text(value)]
    if by == b"user":
        name = user_name(client, value)
        if name not in client.node.users and has_tag(client, "administrator"):
            raise error(f"No such user '{shown(value)}'")
        return [each for each in among if each.logged_in().user == name]
    if by == b"type":
        return _of_type(among, value)
    if by == b"maxage":
        seconds = integer(value, "maxage is not an integer or out of range")
        if seconds <= 0:
            raise error("maxage should be greater than 0")
        since = client.node.clock.now() - seconds * 1000
        return [each for each in among if each.connected_at <= since]
    if by == b"skipme" and value.lower() in (b"yes", b"no"):
        return [each for each in among if each is not client or value.lower() == b"no"]
    raise syntax_error()


def kill(client: RespClient, words: list[bytes]) -> object:
    """CLIENT KILL address, or CLIENT KILL [ID|ADDR|LADDR|USER|TYPE|MAXAGE|SKIPME value] ..."""
    is_old_form = len(words) == 3
    filters = [b"addr", words[2], b"skipme", b"no"] if is_old_form else words[2:]
    if len(filters) % 2:
        raise syntax_error()
    asked = {b"skipme": b"yes"} | dict(
        zip(map(bytes.lower, filters[::2]), filters[1::2], strict=True)
    )
    doomed = _reachable(client, "administrator")
    for by, value in asked.items():
        doomed = _narrow(client, doomed, by, value)
    if is_old_form and not doomed:
        raise error("No such client")
    for each in doomed:
        if each is client:
            client.is_leaving = True
        else:
            each.hang_up()
    return OK if is_old_form else len(doomed)


def unblock(client: RespClient, words: list[bytes]) -> object:
    """CLIENT UNBLOCK id [TIMEOUT | ERROR]"""
    if len(words) > 4:
        raise misused_subcommand(words)
    how = words[3].lower() if len(words) == 4 else b"timeout"
    if how not in (b"timeout", b"error"):
        raise error("CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
    wanted = integer(words[2])
    for other in _reachable(client, "administrator"):
        if other.id == wanted and other.blocked is not None:
            failure = ReplyError("UNBLOCKED client unblocked via CLIENT UNBLOCK")
            other.blocked.give_up(failure if how == b"error" else None)
            return 1
    return 0


def pause(client: RespClient, words: list[bytes]) -> object:
    """CLIENT PAUSE milliseconds [WRITE | ALL]"""
    if len(words) > 4:
        raise misused_subcommand(words)
    mode = words[3].lower() if len(words) == 4 else b"all"
    if mode not in (b"write", b"all"):
        raise error("CLIENT PAUSE mode must be WRITE or ALL")
    length = integer(words[2], "timeout is not an integer or out of range")
    if length < 0:
        raise error("timeout is negative")
    if length > MAX_PAUSE:
        raise error(f"timeout is out of range: a pause may last at most {MAX_PAUSE} ms")
    _pause_of(client).extend(client.node.clock.now() + length, is_for_reads=mode == b"all")
    return OK


def unpause(client: RespClient, words: list[bytes]) -> object:
    _pause_of(client).end()
    return OK


def _pause_of(client: RespClient) -> Pause:
    if not has_tag(client, "administrator"):
        raise ReplyError("NOPERM pausing and unpausing clients takes the tag administrator")
    return client.logged_in().vhost.keyspace.pause


COMMANDS = [
    Command("client|getname", get_name, 2, NO_SCRIPT),
    Command("client|id", client_id, 2, NO_SCRIPT),
    Command("client|info", client_info, 2, NO_SCRIPT),
    Command("client|kill", kill, -3, NO_SCRIPT),
    Command("client|list", client_list, -2, NO_SCRIPT),
    Command("client|pause", pause, -3, NO_SCRIPT),
    Command("client|setinfo", set_info, 4, NO_SCRIPT),
    Command("client|setname", set_name, 3, NO_SCRIPT),
    Command("client|unblock", unblock, -3, NO_SCRIPT),
    Command("client|unpause", unpause, 2, NO_SCRIPT),
]
