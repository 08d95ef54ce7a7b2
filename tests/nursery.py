"""Forks brokers from a process that has done their imports, which are most of a start's cost.

Each is a process like any other: it runs `main`, takes signals, and ends as Python does.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys

# To test that what is off is not imported, start a process of its own.
IMPORTED = (
    "cli.main", "config.load", "server.process", "server.websockets", "management.app",
    "cluster.joining", "login.oauth2.backend",
    *(f"protocols.{name}.accept" for name in ("amqp", "mqtt", "resp", "stomp", "stream")),
)  # fmt: skip
MAX_ORDER_BYTES = 200_000


class Nursery:
    def __init__(self):
        self._orders, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)

    def fork(self, arguments, env):
        (output, into_output), (reports, into_reports) = os.pipe(), os.pipe()
        order = json.dumps([arguments, env, os.getcwd()], default=os.fspath).encode()
        socket.send_fds(self._orders, [order], [into_output, into_reports])
        os.close(into_output)
        os.close(into_reports)
        return Child(arguments, output, reports)

    def close(self):
        self._orders.close()
        self._process.wait()


class Child:
    """As much of a Popen as the tests use."""

    def __init__(self, arguments, output, reports):
        self.args, self.returncode = arguments, None
        self.stdout, self._reports = os.fdopen(output), os.fdopen(reports, "rb", buffering=0)
        self.pid = int(self._reports.readline())

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._reports], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._reports:
                self.returncode = int(self._reports.readline())
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _take_orders():
    """Returns only in a process that is to be a broker."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as orders:
        while True:
            order, descriptors, _, _ = socket.recv_fds(orders, MAX_ORDER_BYTES, 2)
            if not order:
                os._exit(0)
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return json.loads(order), descriptors
            for each in descriptors:
                os.close(each)


def _fork_and_report(output, reports):
    """Only a parent learns how a process has ended, so one stays behind to tell."""
    if pid := os.fork():
        os.close(output)
        with contextlib.suppress(BrokenPipeError):
            os.write(reports, b"%d\n" % pid)
            os.write(reports, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for standard, source in enumerate((nothing, output, output)):
        os.dup2(source, standard)
    for each in (nothing, output, reports):
        os.close(each)


if __name__ == "__main__":
    for name in IMPORTED:
        importlib.import_module(f"leveret.{name}")
    gc.freeze()  # Or else each child's collector would copy every page.
    (sys.argv[1:], environment, folder), descriptors = _take_orders()
    _fork_and_report(*descriptors)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    importlib.import_module("leveret.__main__")
