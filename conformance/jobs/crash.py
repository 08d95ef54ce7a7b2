"""Kills the server under a working application, and accounts for every job that it answered for.

After each kill a job must have finished, or be in the server, which is first started on a port
that the application does not know. At the end every job must finish.

Some frameworks take a job by a bare pop, and lose it on any server that dies before they have the
reply, or before they have written the job back as unacked. That can befall only one job for each
popping connection, and only at the head of the queue. A server that answers before it has stored
loses the tail, so each kill comes while a backlog keeps the two apart.
"""

import contextlib
import itertools
import re
import threading
import time

from conformance.jobs.application import Application
from conformance.jobs.servers import connect, running
from conformance.process import free_port


class Producer(threading.Thread):
    """Has the client enqueue numbered jobs, one at a time, while they are wanted."""

    def __init__(self, client):
        super().__init__(daemon=True)
        self.client, self.answered = client, set()
        self.wanted, self.busy = threading.Event(), threading.Lock()
        self.start()

    def run(self):
        with contextlib.suppress(OSError, ValueError):  # The client has been ended.
            for number in itertools.count():
                self.wanted.wait()
                with self.busy:
                    print(f"job-{number}", file=self.client.stdin)
                    if self.client.stdout.readline() == "answered\n":
                        self.answered.add(number)


def numbers_in(text):
    return {int(number) for number in re.findall(rb"job-(\d+)", text)}


def read_jobs(client, *commands):
    replies = (client.execute_command(*command.split()) for command in commands)
    return numbers_in(b" ".join(itertools.chain(*replies)))


def dropped_by_framework(answered, waiting, begun, bare_pops):
    """The jobs that are missing. Raises unless bare pops explain them all."""
    missing = answered - waiting - begun
    # A job that has been put back says nothing of how far the workers had come.
    head = min((number for number in waiting if number > max(begun, default=-1)), default=-1)
    is_explained = len(missing) <= bare_pops and all(number < head for number in missing)
    assert is_explained, f"the server lost jobs {sorted(missing)}, with job {head} at the head"
    return missing


class Run:
    def __init__(self, application, luck):
        self.application, self.layout, self.luck = application, application.framework.layout, luck
        self.producer = Producer(application.start_client("enqueue"))
        self.dropped = set()

    def finished(self):
        notes = self.application.folder / "finished"
        return numbers_in(notes.read_bytes()) if notes.exists() else set()

    def wait_until(self, condition, what):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            self.application.revive_workers()
            time.sleep(0.01)

    def load(self, server):
        """Returns at a moment when jobs are coming in, waiting and being worked on."""
        before, backlog = len(self.finished()), self.luck.randrange(40, 80)
        with connect(server) as client:

            def is_busy():
                waiting = len(read_jobs(client, self.layout.waiting))
                has_begun = len(self.finished()) > before
                if waiting < 20:
                    self.producer.wanted.set()
                elif not has_begun:
                    self.producer.wanted.clear()
                return has_begun and self.producer.wanted.is_set() and waiting >= backlog

            self.wait_until(is_busy, "workers and a backlog")
        time.sleep(self.luck.uniform(0, 0.02))

    def audit(self, server):
        self.producer.wanted.clear()
        with connect(server) as client:
            waiting = read_jobs(client, self.layout.waiting)
            begun = read_jobs(client, *self.layout.taken) | self.finished()
        owed = self.producer.answered - self.dropped
        self.dropped |= dropped_by_framework(owed, waiting, begun, self.layout.bare_pops)

    def drain(self):
        with self.producer.busy:
            owed = self.producer.answered - self.dropped
        if self.layout.client_recovers:
            list(self.application.run_client("recover"))
        try:
            self.wait_until(lambda: owed <= self.finished(), "the last jobs")
        except AssertionError as error:
            error.add_note(f"These never ran: {sorted(owed - self.finished())}")
            raise


def crash(framework, kind, folder, kills, luck):
    """Returns how many jobs were answered for, and how many of them the framework dropped."""
    port = free_port()
    with running(kind, folder, port) as server:
        application = Application(framework, server, folder)
    with application:
        run = Run(application, luck)
        for _ in range(kills):
            with running(kind, folder, port) as server:
                run.load(server)
            with running(kind, folder) as server:
                run.audit(server)
        # Dramatiq frees a job that was fetched in a lost reply only when its worker dies.
        application.kill_workers()
        with running(kind, folder, port):
            run.drain()
        return len(run.producer.answered), len(run.dropped - run.finished())
