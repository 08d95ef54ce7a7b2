"""The processes of one application: its workers, and a client that is spoken to in lines."""

import contextlib
import os
import re
import signal
import subprocess
import threading

import psutil

from conformance.jobs.frameworks import APPS
from conformance.jobs.servers import running

# Frameworks log these and carry on, as when a heartbeat is refused.
COMPLAINT = re.compile(r".*(ResponseError|ReplyError|CommandError|[Ee]viction policy|will evict).*")


class Application:
    def __init__(self, framework, server, folder, patience=2):
        """After `patience` seconds a silent worker is taken for dead."""
        self.framework, self.folder = framework, folder
        self.env = os.environ | (framework.env or {})
        self.env |= {"REDIS_URL": server.redis_url, "NOTES": str(folder), "PYTHONUNBUFFERED": "1"}
        self.env["PATIENCE"] = str(patience)
        self.env["AMQP_URL"] = server.url if self.env.get("BROKER") == "amqp" else ""
        self.workers, self.clients = {}, []

    def __enter__(self):
        self.revive_workers()
        return self

    def __exit__(self, kind, error, traceback):
        for process in [*self.workers.values(), *self.clients]:
            kill_family(process)
        log = (self.folder / "log").read_text(errors="replace")
        if error:
            error.add_note(f"The application's log ends:\n{log[-5000:]}")
        elif complaint := COMPLAINT.search(log):
            raise AssertionError(f"the application logged {complaint[0]!r}")

    def _start(self, words, **pipes):
        with (self.folder / "log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | pipes
            command = [self.framework.program, *words.split()]
            return subprocess.Popen(command, cwd=APPS, env=self.env, text=True, **streams)

    def revive_workers(self):
        """As a supervisor would, since some exit when they lose their broker."""
        for words in self.framework.workers:
            if words not in self.workers or self.workers[words].poll() is not None:
                self.workers[words] = self._start(words)

    def replace_workers(self, how):
        for worker in self.workers.values():
            assert worker.poll() is None, "a worker has died by itself"
            if how != signal.SIGKILL:
                worker.send_signal(how)
                worker.wait(60)
        self.kill_workers()
        self.revive_workers()

    def kill_workers(self):
        for worker in self.workers.values():
            kill_family(worker)

    def start_client(self, mode):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}
        self.clients.append(self._start(f"{self.framework.client} {mode}", **pipes))
        return self.clients[-1]

    def run_client(self, mode, seconds=100):
        """Yields the lines that it prints. The name of a signal is an order for the workers."""
        client = self.start_client(mode)
        timer = threading.Timer(seconds, client.kill)
        timer.daemon = True
        timer.start()
        try:
            for line in map(str.strip, client.stdout):
                if line in signal.Signals.__members__:
                    self.replace_workers(signal.Signals[line])
                    print(file=client.stdin)
                else:
                    yield line
            assert client.wait() != -signal.SIGKILL, f"the client was stuck after {seconds} s"
            assert client.returncode == 0, "the client failed"
        finally:
            timer.cancel()


def check(framework, kind, folder):
    """Yields the name of each check that passes, and raises at the first that does not."""
    with running(kind, folder) as server, Application(framework, server, folder) as application:
        yield from application.run_client("check")


def kill_family(process):
    """Each is frozen first, so that none can fork, or tidy up after another."""
    family = [psutil.Process(process.pid)] if process.poll() is None else []
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.suspend()
            family += member.children()
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
    for pipe in filter(None, [process.stdin, process.stdout]):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()
