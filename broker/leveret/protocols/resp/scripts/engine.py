"""A vhost's scripts. Its users share their texts, and nothing else."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Final

from greenlet import getcurrent, greenlet

from leveret.core.keys.pause import BUSY_SECONDS, NO_LONG_SCRIPT
from leveret.core.log.pages import Cold
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import ReplyError, error
from leveret.protocols.resp.scripts.cache import Script, ScriptCache, digest
from leveret.protocols.resp.scripts.run import Pace, Run
from leveret.protocols.resp.scripts.sandbox import Sandbox
from leveret.protocols.resp.table import READ_ONLY

MAX_SECONDS: Final = 8
MAX_SANDBOXES: Final = 64


def _work() -> None:
    """Making a greenlet costs more than a short script does. Idle, this one holds on to nothing."""
    caller = getcurrent().parent
    assert caller is not None
    outcome: list[object] = []
    while True:
        outcome.append(caller.switch(outcome)())


class Engine:
    def __init__(self) -> None:
        self.cache = ScriptCache()
        self.running: Run | None = None
        self._sandboxes: OrderedDict[str | None, Sandbox] = OrderedDict()
        self._pace = Pace(BUSY_SECONDS, MAX_SECONDS)
        self._worker = greenlet(_work)

    def _sandbox(self, client: RespClient) -> Sandbox:
        user = client.logged_in().user
        sandbox = self._sandboxes.get(user)
        if sandbox is None:
            if len(self._sandboxes) == MAX_SANDBOXES:
                self._sandboxes.popitem(last=False)
            sandbox = self._sandboxes[user] = Sandbox()
        self._sandboxes.move_to_end(user)
        return sandbox

    def memory_used(self) -> int:
        return sum(each.state.used() for each in self._sandboxes.values())

    def load(self, client: RespClient, source: bytes) -> Script:
        sha = digest(source)
        script = self.cache.find(sha) or Script(source, sha)
        self._sandbox(client).compile(script)
        self.cache.add(script)
        return script

    def evaluate(
        self, client: RespClient, script: Script, keys: list[bytes], arguments: list[bytes]
    ) -> object:
        is_asked_to_read = bool(client.command.flags & READ_ONLY)
        if script.flags is not None and not script.has(b"no-writes"):
            if is_asked_to_read:
                raise error("Can not execute a script with write flag using *_ro command.")
            if not script.has(b"allow-oom"):
                client.node.require_no_alarm()
        if not self._worker:
            self._worker = greenlet(_work)
            self._worker.switch()
        run = Run(client, script, is_asked_to_read or script.has(b"no-writes"), self._pace)
        sandbox = self._sandbox(client)
        return self._go_on(run, sandbox, partial(sandbox.execute, run, keys, arguments))

    def _go_on(self, run: Run, sandbox: Sandbox, job: Callable[[], object] | None) -> object:
        """Until it ends, or has to wait."""
        client, keyspace = run.client, run.client.logged_in().vhost.keyspace
        own = client.database_number, client.executing, client.command
        client.database_number, client.executing = run.database_number, True
        self.running, client.rest_of_script = run, partial(self._go_on, run, sandbox, None)
        keyspace.stop_time()
        self._pace.watch(client.loop)
        outcome = None
        try:
            outcome = self._worker.switch(job)
        finally:
            run.database_number = client.database_number
            client.database_number, client.executing, client.command = own
            if not isinstance(outcome, Cold):
                self.running = client.rest_of_script = None
                keyspace.restart_time()
                keyspace.pause.note_script(NO_LONG_SCRIPT)
        if isinstance(outcome, Cold):
            keyspace.lock(client, run.has_written)
            raise outcome
        reply = outcome.pop()
        sandbox.tidy()
        if isinstance(reply, ReplyError):
            raise reply
        return reply
