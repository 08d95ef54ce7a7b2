"""One run of a script: its calls, its limit on time, and its waiting.

It runs in a greenlet, so it can be set aside in the middle of any call: for a page from the store,
or to let the loop run. The vhost's keys are locked meanwhile, which keeps it atomic.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any, Final

from greenlet import getcurrent

from leveret.core.base.errors import BrokerError
from leveret.core.log.pages import Cold
from leveret.protocols.resp import table
from leveret.protocols.resp.client import RespClient, as_reply
from leveret.protocols.resp.numbers import show_double
from leveret.protocols.resp.replies import ReplyError
from leveret.protocols.resp.scripts.cache import Script
from leveret.protocols.resp.scripts.state import Misuse, Stopped, type_of
from leveret.protocols.resp.table import Command

SLICE_SECONDS: Final = 0.05
NOT_ALLOWED: Final = "ERR This Redis command is not allowed from script"
_CHANGES: Final = table.WRITES | table.GROWS


class Run:
    def __init__(
        self, client: RespClient, script: Script, is_read_only: bool, seconds: float
    ) -> None:
        self.client = client
        self.script = script
        self.resp3 = False  # That of its calls.
        self.has_written = False
        self.stop_reason = ""
        self.database_number = client.database_number
        self._is_read_only = is_read_only
        self._keyspace = client.logged_in().vhost.keyspace
        self._caller = getcurrent()
        self._seconds = self._seconds_left = seconds
        self._slice_began = perf_counter()

    # Time.

    def check(self) -> None:
        """Raises Stopped, or lets the loop run, if it is time to."""
        elapsed = perf_counter() - self._slice_began
        if elapsed > self._seconds_left:
            self.stop_reason = (
                f"the script has run for longer than the limit of {self._seconds:g} s"
            )
        elif elapsed > SLICE_SECONDS:
            self._wait(Cold(self._after_a_turn))
        if self.stop_reason:
            raise Stopped(self.stop_reason)

    def _after_a_turn(self, callback: Callable[[], None]) -> None:
        self.client.loop.call_soon(callback)

    def _wait(self, cold: Cold) -> None:
        self._seconds_left -= perf_counter() - self._slice_began
        self._caller.switch(cold)
        self._slice_began = perf_counter()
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
                reply = client.run(command, words)
                break
            except Cold as cold:
                self._wait(cold)
        if client.reading.fetched:
            client.reading.clear()
        if isinstance(reply, ReplyError):
            raise Misuse(str(reply))
        return reply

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
        if flags & table.GROWS and not self.has_written and self.script.flags is None:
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
