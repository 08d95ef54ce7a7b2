"""CLIENT. As in the management API, other users' connections need a tag."""

import re
from urllib.parse import quote

from leveret.core.base.text import to_bytes, to_text
from leveret.protocols.resp.arguments import Options, integer
from leveret.protocols.resp.client import RespClient, check_name
from leveret.protocols.resp.replies import NOTHING, OK, error, shown, syntax_error, verbatim
from leveret.protocols.resp.table import NO_SCRIPT, Command

TYPES = (b"normal", b"pubsub", b"master", b"replica", b"slave")


def printable_name(name: bytes, what: str) -> bytes:
    if not re.fullmatch(rb"[!-~]*", check_name(name)):
        raise error(f"{what} cannot contain spaces, newlines or special characters.")
    return name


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


def kill(client: RespClient, words: list[bytes]) -> object:
    """CLIENT KILL address, or CLIENT KILL [ID|ADDR|LADDR|USER|TYPE|SKIPME value] ..."""
    is_old_form = len(words) == 3
    filters = [b"addr", words[2], b"skipme", b"no"] if is_old_form else words[2:]
    if len(filters) % 2:
        raise syntax_error()
    doomed, skip_me = _reachable(client, "administrator"), True
    for word, value in zip(filters[::2], filters[1::2], strict=True):
        field = to_text(word.lower())
        if field in ("id", "addr", "laddr", "user"):
            doomed = [each for each in doomed if str(each.describe()[field]) == to_text(value)]
        elif field == "type":
            doomed = _of_type(doomed, value)
        elif field == "skipme" and value.lower() in (b"yes", b"no"):
            skip_me = value.lower() == b"yes"
        else:
            raise syntax_error()
    doomed = [each for each in doomed if not (skip_me and each is client)]
    if is_old_form and not doomed:
        raise error("No such client")
    reply = OK if is_old_form else len(doomed)
    if client in doomed:
        client.answer(reply)
        reply = NOTHING
    for each in doomed:
        each.hang_up()
    return reply


COMMANDS = [
    Command("client|getname", get_name, 2, NO_SCRIPT),
    Command("client|id", client_id, 2, NO_SCRIPT),
    Command("client|info", client_info, 2, NO_SCRIPT),
    Command("client|kill", kill, -3, NO_SCRIPT),
    Command("client|list", client_list, -2, NO_SCRIPT),
    Command("client|setinfo", set_info, 4, NO_SCRIPT),
    Command("client|setname", set_name, 3, NO_SCRIPT),
]
