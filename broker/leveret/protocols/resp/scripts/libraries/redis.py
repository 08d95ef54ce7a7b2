"""The table `redis`, but for `call` and `pcall`."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from leveret.core.base.errors import AccessRefused
from leveret.core.base.text import to_text
from leveret.protocols.resp import table
from leveret.protocols.resp.scripts.cache import digest
from leveret.protocols.resp.scripts.run import Run, read_words
from leveret.protocols.resp.scripts.state import (
    Functions,
    LuaTable,
    Misuse,
    State,
    text_argument,
    type_of,
)
from leveret.version import REDIS_VERSION

LEVELS = (logging.DEBUG, logging.DEBUG, logging.INFO, logging.WARNING)
MAX_LOGGED_BYTES = 1024
CONSTANTS = {
    b"LOG_DEBUG": 0, b"LOG_VERBOSE": 1, b"LOG_NOTICE": 2, b"LOG_WARNING": 3,
    b"REPL_NONE": 0, b"REPL_AOF": 1, b"REPL_SLAVE": 2, b"REPL_REPLICA": 2, b"REPL_ALL": 3,
    b"REDIS_VERSION": REDIS_VERSION.encode(),
    b"REDIS_VERSION_NUM": int.from_bytes(bytes(map(int, REDIS_VERSION.split(".")))),
}  # fmt: skip


def _reply(state: State, field: bytes, *arguments: Any) -> LuaTable:
    if len(arguments) != 1 or not isinstance(text := arguments[0], bytes):
        return state.table({b"err": b"ERR wrong number or type of arguments"})
    if field == b"err":
        text = text.removeprefix(b"-")
        text = (text if b" " in text else b"ERR " + text).rstrip(b"\r\n")
    return state.table({field: text})


def _sha1hex(*arguments: Any) -> bytes:
    if len(arguments) != 1:
        raise Misuse("ERR wrong number of arguments")
    is_text = type_of(arguments[0]) in ("string", "number")
    return digest(text_argument(arguments, 0, "sha1hex") if is_text else b"")


def _only(arguments: tuple[Any, ...], name: str) -> Any:
    if len(arguments) != 1:
        raise Misuse(f"ERR redis.{name}() requires one argument.")
    return arguments[0]


def _setresp(current: Callable[[], Run], *arguments: Any) -> tuple[()]:
    if _only(arguments, "setresp") not in (2, 3):
        raise Misuse("ERR RESP version must be 2 or 3.")
    current().resp3 = arguments[0] == 3
    return ()


def _set_repl(*arguments: Any) -> tuple[()]:
    if _only(arguments, "set_repl") not in (0, 1, 2, 3):
        raise Misuse(
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE."
        )
    if arguments[0] not in (1, 3):
        raise Misuse("ERR Leveret stores every write: use REPL_AOF or REPL_ALL")
    return ()


def _log(current: Callable[[], Run], *arguments: Any) -> tuple[()]:
    if len(arguments) < 2:
        raise Misuse("ERR redis.log() requires two arguments or more.")
    if type_of(arguments[0]) != "number":
        raise Misuse("ERR First argument must be a number (log level).")
    if arguments[0] not in range(len(LEVELS)):
        raise Misuse("ERR Invalid log level.")
    words = read_words(
        (b"", *(each for each in arguments[1:] if type_of(each) in ("string", "number")))
    )
    line = b" ".join(word[:MAX_LOGGED_BYTES] for word in words[1:])[:MAX_LOGGED_BYTES]
    client, text = current().client, f"a script says {to_text(line)!r}"
    client.write_log(client.logbook.scripts, LEVELS[int(arguments[0])], text, text)
    return ()


def _acl_check_cmd(current: Callable[[], Run], *arguments: Any) -> bool:
    """Whether the user may read the keys of a command that reads, or write those of another."""
    run, words = current(), read_words(arguments)
    try:
        command = run.find(words)
    except Misuse as refusal:
        wrong = (
            "Wrong number of args for" if "Wrong" in str(refusal) else "Invalid command passed to"
        )
        raise Misuse(f"ERR {wrong} redis.acl_check_cmd()") from None
    try:
        for name in command.keys.among(words):
            run.require_key(name, "read" if command.flags & table.READ_ONLY else "write")
    except AccessRefused:
        return False
    return True


def functions(state: State, current: Callable[[], Run]) -> Functions:
    return {
        "acl_check_cmd": partial(_acl_check_cmd, current),
        "breakpoint": lambda *_: False,  # As in Redis when no debugger is attached.
        "debug": lambda *_: (),
        "error_reply": partial(_reply, state, b"err"),
        "log": partial(_log, current),
        "replicate_commands": lambda *_: True,
        "set_repl": _set_repl,
        "setresp": partial(_setresp, current),
        "sha1hex": _sha1hex,
        "status_reply": partial(_reply, state, b"ok"),
    }
