"""One user's Lua state, with the functions that it is given."""

import logging
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any, Final

from greenlet import GreenletExit
from lupa.lua51 import LuaMemoryError

from leveret.core.base.text import to_bytes, to_text
from leveret.protocols.resp.replies import OK, Raw, ReplyError, error
from leveret.protocols.resp.scripts import values
from leveret.protocols.resp.scripts.cache import MAX_SOURCE_BYTES, Script
from leveret.protocols.resp.scripts.libraries import (
    bit,
    cjson,
    cmsgpack,
    maths,
    patterns,
    redis,
    structs,
)
from leveret.protocols.resp.scripts.run import Run
from leveret.protocols.resp.scripts.state import (
    HEADROOM,
    MAX_MEMORY,
    MAX_RESULTS,
    TOO_MUCH_MEMORY,
    Functions,
    LuaTable,
    Misuse,
    State,
    Stopped,
    type_of,
)

MAX_COMPILED: Final = 1000
# A state that holds more than this after a script is collected at once.
TIDY_BYTES: Final = 32 * 1024 * 1024
_MUST_STOP: Final = (True,)
_IS_OK: Final = (0,)

log: Final = logging.getLogger("leveret")


class Sandbox:
    def __init__(self) -> None:
        self._run: Run | None = None
        self._compiled: dict[bytes, object] = {}
        state = self.state = State(self._check)
        self._json = cjson.Cjson(state)
        libraries = {
            b"bit": bit.functions(),
            b"cjson": self._json.functions(),
            b"cmsgpack": cmsgpack.functions(state),
            b"math": maths.functions(),
            b"patterns": patterns.functions(state),
            b"redis": redis.functions(state, self._current),
            b"struct": structs.functions(state),
        }
        host = {name: self._exposed(functions) for name, functions in libraries.items()}
        host[b"redis"][b"call"], host[b"tick"] = self._call, self._tick
        host[b"spread"] = self._spread
        limits = {
            b"values": MAX_RESULTS,
            b"crowded_kib": (MAX_MEMORY - HEADROOM) // 1024,
            b"source_bytes": MAX_SOURCE_BYTES,
            b"null": state.null,
            b"constants": state.table(redis.CONSTANTS),
        }
        start = self._load("sandbox.lua")
        self._compile, self._start = start(
            state.table(host), state.table(limits), self._load("patterns.lua")
        )

    def _load(self, name: str) -> Any:
        source = files("leveret.protocols.resp.scripts").joinpath(name).read_bytes()
        return self.state.runtime.compile(source, name="=sandbox")

    # What Lua calls. None of it raises, since the script could catch the exception as an object.

    def _exposed(self, functions: Functions) -> LuaTable:
        return self.state.table(
            {name.encode(): partial(self._invoke, each) for name, each in functions.items()}
        )

    def _invoke(self, function: Callable[..., object], *arguments: object) -> tuple[object, ...]:
        self.state.lift_limit()
        try:
            result = function(*arguments)
            results = (None, *result) if isinstance(result, tuple) else (None, result)
            if len(results) > MAX_RESULTS:
                raise Misuse("too many results")
        except (Exception, GreenletExit) as failure:
            results = self._failed(failure)
        self.state.restore_limit(sum([len(each) for each in results if isinstance(each, bytes)]))
        return results

    def _call(self, *arguments: object) -> tuple[object, ...]:
        run = self._current()
        try:
            reply = run.call(arguments)
        except (Exception, GreenletExit) as failure:
            return self._failed(failure)
        if values.is_plain(reply):
            return None, reply
        if reply is OK:
            return _IS_OK
        if reply is None and not run.resp3:
            return None, False
        items = None if run.resp3 else values.plain_items(reply)
        return (
            (False, *items)
            if items is not None
            else self._invoke(values.to_lua, self.state, reply, run.resp3)
        )

    def _spread(self, function: Callable[..., object], arguments: LuaTable, count: int) -> object:
        """For more arguments than lupa can take from Lua's stack."""
        self.state.lift_limit()
        given = dict(arguments.items())
        self.state.restore_limit(0)
        return function(*[given.get(index + 1) for index in range(count)])

    def _tick(self) -> bool:
        try:
            self._check()
        except (Exception, GreenletExit) as failure:
            self._failed(failure)
            return True
        return False

    def _failed(self, failure: BaseException) -> tuple[object, ...]:
        if isinstance(failure, Misuse):
            return (to_bytes(str(failure)),)
        run = self._current()
        if isinstance(failure, Stopped):
            run.stop_reason = str(failure)
        elif not run.stop_reason:
            run.stop_reason = "internal error; see the broker's log"
            if isinstance(failure, Exception):
                log.error("internal error in a script", exc_info=failure)
        return _MUST_STOP

    def _current(self) -> Run:
        assert self._run is not None
        return self._run

    def _check(self) -> None:
        if self._run is not None:
            self._run.check()

    # What the engine calls. Between scripts there is no limit on memory.

    def compile(self, script: Script) -> object:
        body = self._compiled.get(script.sha)
        if body is None:
            if len(self._compiled) == MAX_COMPILED or self.state.used() > TIDY_BYTES:
                self._compiled.clear()
            body, failure = self._compile(script.body)
            if body is None:
                raise error(f"Error compiling script (new function): {to_text(failure)}")
            self._compiled[script.sha] = body
        return body

    def execute(self, run: Run, keys: list[bytes], arguments: list[bytes]) -> object:
        """Returns the reply, which may be an error."""
        state, script = self.state, run.script
        given = self.compile(script), state.table(keys), state.table(arguments)
        self._run = run
        self._json.reset()
        try:
            run.check()
            state.restore_limit(0)
            line, result = self._start(*given, script.line_of_return)
            state.lift_limit()
            if run.stop_reason or line is not False:
                return _failure(run, result, line or script.line_of_return)
            reply = values.Result(state, run.client.resp3, run.resp3)
            reply.add(result, 0)
            return Raw(b"".join(reply.parts))
        except (LuaMemoryError, Stopped) as failure:
            reason = str(failure) if isinstance(failure, Stopped) else TOO_MUCH_MEMORY
            return error(f"{reason} script: {script.sha.decode()}")
        finally:
            self._run = None
            state.lift_limit()

    def tidy(self) -> None:
        if self.state.used() > TIDY_BYTES:
            self.state.runtime.gccollect()


def _failure(run: Run, thrown: Any, line: int | bytes) -> ReplyError:
    kind = type_of(thrown)
    if run.stop_reason or thrown == b"not enough memory":
        text = to_bytes(f"ERR {run.stop_reason or TOO_MUCH_MEMORY}")
    elif kind == "table":
        given = dict(thrown.items()).get(b"err")
        text = given if isinstance(given, bytes) else b"ERR unknown error"
    else:
        text = b"ERR " + (thrown if kind == "string" else kind.encode())
    number = line.decode() if isinstance(line, bytes) else line
    return ReplyError(
        f"{to_text(text)} script: {run.script.sha.decode()}, on @user_script:{number}."
    )
