"""The subcommands of CLIENT with which a client says how it is to be treated."""

from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import NOTHING, OK, ReplyError, Unordered, error, syntax_error
from leveret.protocols.resp.table import NO_SCRIPT, Command


def _is_on(word: bytes) -> bool:
    if word.lower() not in (b"on", b"off"):
        raise syntax_error()
    return word.lower() == b"on"


def reply(client: RespClient, words: list[bytes]) -> object:
    """CLIENT REPLY ON | OFF | SKIP"""
    if client.executing:
        raise error("CLIENT REPLY cannot be in a transaction")
    habits = client.habits
    if words[2].lower() == b"skip":
        habits.skips_a_reply = True
        return NOTHING
    habits.wants_replies, habits.skips_a_reply = _is_on(words[2]), False
    return OK


def no_evict(client: RespClient, words: list[bytes]) -> object:
    client.habits.no_evict = _is_on(words[2])
    return OK


def no_touch(client: RespClient, words: list[bytes]) -> object:
    client.habits.no_touch = _is_on(words[2])
    return OK


def _no_caches() -> ReplyError:
    return error("Leveret leaves out client-side caching, and so CLIENT TRACKING and CACHING")


def tracking(client: RespClient, words: list[bytes]) -> object:
    if _is_on(words[2]) or len(words) > 3:
        raise _no_caches()
    return OK


def caching(client: RespClient, words: list[bytes]) -> object:
    raise _no_caches()


def get_redirection(client: RespClient, words: list[bytes]) -> object:
    return -1


def tracking_info(client: RespClient, words: list[bytes]) -> object:
    return {"flags": Unordered(["off"]), "redirect": -1, "prefixes": []}


COMMANDS = [
    Command("client|caching", caching, 3, NO_SCRIPT),
    Command("client|getredir", get_redirection, 2, NO_SCRIPT),
    Command("client|no-evict", no_evict, 3, NO_SCRIPT),
    Command("client|no-touch", no_touch, 3, NO_SCRIPT),
    Command("client|reply", reply, 3, NO_SCRIPT),
    Command("client|tracking", tracking, -3, NO_SCRIPT),
    Command("client|trackinginfo", tracking_info, 2, NO_SCRIPT),
]
