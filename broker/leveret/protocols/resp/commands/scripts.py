"""Lua scripts."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final, cast

from leveret.protocols.resp.arguments import integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import OK, ReplyError, error
from leveret.protocols.resp.table import (
    COUNTED_SECOND,
    NO_SCRIPT,
    READ_ONLY,
    RUNS_SCRIPT,
    WHILE_BUSY,
    Command,
)

if TYPE_CHECKING:
    from leveret.protocols.resp.scripts.cache import Script
    from leveret.protocols.resp.scripts.engine import Engine

KILLED: Final = "Script killed by user with SCRIPT KILL..."
_EVALUATES: Final = RUNS_SCRIPT | NO_SCRIPT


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


def _by_source(client: RespClient, source: bytes) -> "Script":
    return _engine(client).load(client, source)


def _by_digest(client: RespClient, sha: bytes) -> "Script":
    script = _engine(client).cache.find(sha.lower())
    if script is None:
        raise ReplyError("NOSCRIPT No matching script. Please use EVAL.")
    return script


def evaluate(
    find: Callable[[RespClient, bytes], "Script"], client: RespClient, words: list[bytes]
) -> object:
    """EVAL script, or EVALSHA digest, and then: numkeys key ... argument ..."""
    engine = _engine(client)
    if client.rest_of_script is not None:
        return client.rest_of_script()
    end = 3 + integer(words[2])
    if end > len(words):
        raise error("Number of keys can't be greater than number of args")
    if end < 3:
        raise error("Number of keys can't be negative")
    return engine.evaluate(client, find(client, words[1]), words[3:end], words[end:])


def load(client: RespClient, words: list[bytes]) -> object:
    return _by_source(client, words[2]).sha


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
    Command("eval", partial(evaluate, _by_source), -3, _EVALUATES, COUNTED_SECOND),
    Command("eval_ro", partial(evaluate, _by_source), -3, READ_ONLY | _EVALUATES, COUNTED_SECOND),
    Command("evalsha", partial(evaluate, _by_digest), -3, _EVALUATES, COUNTED_SECOND),
    Command(
        "evalsha_ro", partial(evaluate, _by_digest), -3, READ_ONLY | _EVALUATES, COUNTED_SECOND
    ),
    Command("script|debug", debug, 3, NO_SCRIPT),
    Command("script|exists", exists, -3, NO_SCRIPT),
    Command("script|flush", flush, -2, NO_SCRIPT),
    Command("script|kill", kill, 2, NO_SCRIPT | WHILE_BUSY),
    Command("script|load", load, 3, NO_SCRIPT),
]
