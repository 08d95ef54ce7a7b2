"""Lua scripts."""

from typing import TYPE_CHECKING, Final, cast

from leveret.protocols.resp.arguments import integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import OK, ReplyError, error
from leveret.protocols.resp.table import COUNTED_SECOND, NO_SCRIPT, READ_ONLY, WHILE_BUSY, Command

if TYPE_CHECKING:
    from leveret.protocols.resp.scripts.engine import Engine

KILLED: Final = "Script killed by user with SCRIPT KILL..."


def engine_of(client: RespClient) -> "Engine | None":
    return cast("Engine | None", client.logged_in().vhost.keyspace.scripts)


def _engine(client: RespClient) -> "Engine":
    """Once no other script is half done."""
    client.enter_keyspace()
    engine = engine_of(client)
    if engine is None:
        from leveret.protocols.resp.scripts.engine import Engine

        engine = client.logged_in().vhost.keyspace.scripts = Engine()
    return engine


def evaluate(client: RespClient, words: list[bytes]) -> object:
    """EVAL script, or EVALSHA digest, and then: numkeys key ... argument ..."""
    engine = _engine(client)
    if client.rest_of_script is not None:
        return client.rest_of_script()
    end = 3 + integer(words[2])
    if end > len(words):
        raise error("Number of keys can't be greater than number of args")
    if end < 3:
        raise error("Number of keys can't be negative")
    if client.last_command.startswith("evalsha"):
        script = engine.cache.find(words[1].lower())
    else:
        script = engine.load(client, words[1])
    if script is None:
        raise ReplyError("NOSCRIPT No matching script. Please use EVAL.")
    return engine.evaluate(client, script, words[3:end], words[end:])


def load(client: RespClient, words: list[bytes]) -> object:
    return _engine(client).load(client, words[2]).sha


def exists(client: RespClient, words: list[bytes]) -> object:
    cache = _engine(client).cache
    return [int(cache.find(sha.lower()) is not None) for sha in words[2:]]


def flush(client: RespClient, words: list[bytes]) -> object:
    """SCRIPT FLUSH [SYNC | ASYNC]"""
    if [word.lower() for word in words[2:]] not in ([], [b"sync"], [b"async"]):
        raise error("SCRIPT FLUSH only support SYNC|ASYNC option")
    if not client.logged_in().may_do_anything():
        raise ReplyError(
            "NOPERM the scripts are all users', so this needs full rights in the vhost"
        )
    client.enter_keyspace()
    client.logged_in().vhost.keyspace.scripts = None
    return OK


def kill(client: RespClient, words: list[bytes]) -> object:
    engine, session = engine_of(client), client.logged_in()
    run = None if engine is None else engine.running
    if run is None:
        raise ReplyError("NOTBUSY No scripts in execution right now.")
    if run.client.logged_in().user != session.user and not session.may_do_anything():
        raise ReplyError("NOPERM the script is another user's")
    if run.has_written:
        raise ReplyError(
            "UNKILLABLE Sorry the script already executed write commands against the dataset."
        )
    run.stop_reason = KILLED
    return OK


def debug(client: RespClient, words: list[bytes]) -> object:
    if words[2].lower() != b"no":
        raise error("Leveret leaves out the Lua debugger")
    return OK


COMMANDS = [
    Command("eval", evaluate, -3, NO_SCRIPT, COUNTED_SECOND),
    Command("eval_ro", evaluate, -3, READ_ONLY | NO_SCRIPT, COUNTED_SECOND),
    Command("evalsha", evaluate, -3, NO_SCRIPT, COUNTED_SECOND),
    Command("evalsha_ro", evaluate, -3, READ_ONLY | NO_SCRIPT, COUNTED_SECOND),
    Command("script|debug", debug, 3, NO_SCRIPT),
    Command("script|exists", exists, -3, NO_SCRIPT),
    Command("script|flush", flush, -2, NO_SCRIPT),
    Command("script|kill", kill, 2, NO_SCRIPT | WHILE_BUSY),
    Command("script|load", load, 3, NO_SCRIPT),
]
