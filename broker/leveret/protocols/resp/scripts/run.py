"""One run of a script: its calls, its limit on time, and its waiting.

It runs in a greenlet, so it can be set aside in the middle of any call: for a page from the store,
or to let the loop run. The vhost's keys are locked meanwhile, which keeps it atomic.
"""

from asyncio import AbstractEventLoop
from collections.abc import Callable
from time import perf_counter
from typing import Any, Final

from greenlet import getcurrent

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import BrokerError
from leveret.core.keys.pause import LONG_SCRIPT, OVERDUE_SCRIPT
from leveret.core.log.pages import Cold
from leveret.protocols.resp import table
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.numbers import show_double
from leveret.protocols.resp.replies import ReplyError, as_reply
from leveret.protocols.resp.running import may_add, run, wait_on
from leveret.protocols.resp.scripts.cache import Script
from leveret.protocols.resp.scripts.state import Misuse, Stopped, type_of
from leveret.protocols.resp.table import Command

SLICE_SECONDS: Final = 0.05
NOT_ALLOWED: Final = "ERR This Redis command is not allowed from script"
_CHANGES: Final = table.WRITES | table.GROWS


class Pace:
    """Scripts share one slice of each turn of the loop. All times are in seconds."""

    def __init__(self, patience: float, limit: float) -> None:
        self.patience = patience  # After this long, other clients hear that it is busy.
        self.limit = limit
        self.spent_this_turn = 0.0
        self._is_watching = False

    def watch(self, loop: AbstractEventLoop) -> None:
        if not self._is_watching:
            self._is_watching = True
            loop.call_soon(self._begin_turn)

    def _begin_turn(self) -> None:
        self.spent_this_turn, self._is_watching = 0.0, False


class Run:
    def __init__(self, client: RespClient, script: Script, is_read_only: bool, pace: Pace) -> None:
        self.client = client
        self.script = script
        self.resp3 = False  # That of its calls.
        self.has_written = False
        self.stop_reason = ""
        self.database_number = client.database_number
        self._is_read_only = is_read_only
        self._keyspace = client.logged_in().vhost.keyspace
        self._caller = getcurrent()
        self._pace = pace
        self._checked_at = perf_counter()

    # Time.

    def check(self) -> None:
        """Raises Stopped, or lets the loop run, if it is time to."""
        now, pace, client = perf_counter(), self._pace, self.client
        client.script_seconds += now - self._checked_at
        pace.spent_this_turn += now - self._checked_at
        self._checked_at = now
        if client.script_seconds > pace.limit:
            self.stop_reason = f"the script has run for longer than the limit of {pace.limit:g} s"
        elif pace.spent_this_turn > SLICE_SECONDS:
            is_overdue = client.script_seconds > pace.patience
            self._keyspace.pause.note_script(OVERDUE_SCRIPT if is_overdue else LONG_SCRIPT)
            self._wait(Cold(self._after_a_turn))
        if self.stop_reason:
            raise Stopped(self.stop_reason)

    def _after_a_turn(self, callback: Callable[[], None]) -> None:
        self.client.loop.call_soon(callback)

    def _wait(self, cold: Cold) -> None:
        self._caller.switch(cold)
        self._checked_at = perf_counter()
        if self._keyspace.is_destroyed:
            self.stop_reason = "the vhost has been deleted"

    # Calls.

    def call(self, arguments: tuple[Any, ...]) -> object:
        """Returns the command's reply. Raises Misuse if that is an error."""
        client, words = self.client, read_words(arguments)
        command = self.find(words)
        self._admit(command)
        while True:
            self.check()
            client.reply_size = 0
            try:
                reply = run(client, command, words)
                break
            except Cold as cold:
                self._wait(cold)
        if client.reading.fetched:
            client.reading.clear()
        if isinstance(reply, ReplyError):
            raise Misuse(str(reply))
        return reply

    def require_key(self, name: bytes, action: str) -> None:
        while True:
            try:
                return self.client.require_key(name, action)
            except Undecided as undecided:
                self._wait(wait_on(self.client, undecided))

    def find(self, words: list[bytes]) -> "Command[RespClient]":
        try:
            return self.client.commands.find(words)
        except ReplyError as refusal:
            if str(refusal).startswith("ERR wrong number"):
                raise Misuse("ERR Wrong number of args calling Redis command from script") from None
            if reason := table.why_left_out(words[0]):
                raise Misuse(NOT_ALLOWED + reason) from None
            raise Misuse("ERR Unknown Redis command called from script") from None

    def _admit(self, command: "Command[RespClient]") -> None:
        flags = command.flags
        if flags & table.NO_SCRIPT:
            raise Misuse(NOT_ALLOWED)
        if self._is_read_only and flags & (_CHANGES | table.PUBLISHES):
            raise Misuse("ERR Write commands are not allowed from read-only scripts.")
        # An alarm refuses only the first write, or the script would be left half done.
        if not self.has_written and self.script.flags is None and may_add(self.client, command):
            try:
                self.client.node.require_no_alarm()
            except BrokerError as alarm:
                raise Misuse(str(as_reply(alarm))) from None
        if flags & (_CHANGES | table.PUBLISHES):
            self.has_written = True


def read_words(arguments: tuple[Any, ...]) -> list[bytes]:
    if not arguments:
        raise Misuse("ERR Please specify at least one argument for this redis lib call")
    return [each if isinstance(each, bytes) else _word(each) for each in arguments]


def _word(value: Any) -> bytes:
    if type_of(value) != "number":
        raise Misuse("ERR Lua redis lib command arguments must be strings or integers")
    return show_double(float(value))
