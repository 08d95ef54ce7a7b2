"""Real PostgreSQL servers on loopback, and a link to one that can be cut."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import psycopg

from conformance.process import free_port


def find_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(each).resolve().parent for each in found if each), None)


class Postgres:
    def __init__(self, standby_of=None, **settings):
        self._settings = {"recovery_init_sync_method": "syncfs"} | settings
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="leveret-postgres-")), free_port()
        self._user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self.folder, self._user)
        if standby_of:
            source = standby_of.url()
            self._run("pg_basebackup", "-d", source, "--write-recovery-conf", "-c", "fast", "-N")
        else:
            self._run("initdb", "--username=postgres", "--auth=trust", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [find_programs() / program, "-D", self.folder, *arguments]
        subprocess.run(
            command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        settings = " ".join(f"-c {name}={value}" for name, value in self._settings.items())
        options = f"-p {self.port} -h 127.0.0.1 -k '' {settings}"
        self._run("pg_ctl", "start", "-o", options, "-l", self.folder / "log")

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote")

    def url(self, database="postgres", port=None):
        return f"postgresql://postgres@127.0.0.1:{port or self.port}/{database}"

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        self.execute(f"CREATE DATABASE {(name := 'test_' + secrets.token_hex(4))} {options}")
        return name

    @contextlib.contextmanager
    def holding(self, statement, database="postgres"):
        """Keeps the locks that the statement takes."""
        with psycopg.connect(self.url(database)) as connection:
            connection.execute(statement)
            yield
            connection.rollback()

    def has_waiter(self):
        return bool(self.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"))

    def require_standby(self, required=True):
        self.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{'*' * required}'")
        self.execute("SELECT pg_reload_conf()")

    def close(self):
        if (self.folder / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)


class Cable:
    """Forwards to `target`. While it is cut, bytes just wait, as in a partition."""

    def __init__(self, target):
        self.target, self.whole = target, threading.Event()
        self.whole.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        with (
            near,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.target)) as far,
        ):
            back = threading.Thread(target=self._copy, args=[far, near], daemon=True)
            back.start()
            self._copy(near, far)
            back.join()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and self.whole.wait():
                sink.sendall(data)
        self.whole.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.whole.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
