"""A connection to PostgreSQL that opens itself again after a failure."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from leveret.core.base.errors import StartupError
from leveret.store.errors import Full, Unavailable

SCHEMA = "leveret"
# The URL may override these.
DEFAULTS = {
    "connect_timeout": "2",
    "target_session_attrs": "read-write",
    "tcp_user_timeout": "3000",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
}
# The database enforces these three. None of them ends a commit's wait for a standby.
LOCK_SECONDS = 2
STATEMENT_SECONDS = 60
IDLE_SECONDS = 10  # Between the statements of a session that holds locks.
# This side enforces this one, for a database or a pooler that says nothing at all.
ANSWER_SECONDS = 90
# In place of all but the idle limit, for an upgrade or a migration.
LONG_SECONDS = 3600


class Link:
    def __init__(self, url: str, label: str) -> None:
        """`label` is how other nodes find this one's sessions."""
        try:
            self._options: dict[str, Any] = DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:  # Its text may quote the password.
            raise StartupError(
                "the store must look like postgresql://user:password@host/database"
            ) from None
        self._options |= {"application_name": label, "client_encoding": "UTF8"}
        self.name = f"PostgreSQL at {self._options.get('host', 'the default host')}"
        self._connection: psycopg.Connection | None = None
        self._warning = ""
        self._in_transaction = self._is_long = False
        self._asked_at = time.monotonic()
        self._keeper: threading.Thread | None = None
        self._unlocked = threading.Event()

    def connection(self) -> psycopg.Connection:
        self._asked_at = time.monotonic()
        if self._connection is None or (self._connection.closed and not self._in_transaction):
            self.close()
            self._connection = psycopg.connect(autocommit=True, **self._options)
            self._connection.add_notice_handler(self._note)
            # Not among the options of the connection, which a pooler would refuse.
            self._set(
                search_path=SCHEMA,
                client_min_messages="warning",
                default_transaction_isolation="read committed",
                lock_timeout=f"{LOCK_SECONDS}s",
                statement_timeout=f"{STATEMENT_SECONDS}s",
                idle_in_transaction_session_timeout=f"{IDLE_SECONDS}s",
                idle_session_timeout="0",
                transaction_timeout="0",
            )
            self._connection.execute(
                "SELECT set_config('synchronous_commit', 'on', false)"
                " WHERE current_setting('synchronous_commit') = 'off'"
            )
        return self._connection

    def _set(self, **settings: str) -> None:
        """Those that this version of PostgreSQL has."""
        self.execute(
            "SELECT set_config(name, value, false)"
            " FROM unnest(?::text[], ?::text[]) AS wanted (name, value)"
            " WHERE current_setting(name, true) IS NOT NULL",
            [list(settings), list(settings.values())],
        )

    def execute(self, statement: str, values: Sequence[object] = ()) -> psycopg.Cursor[Any]:
        return self.connection().execute(statement.replace("?", "%s"), values, binary=True)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        connection = self.connection()
        with connection.transaction():
            self._in_transaction = True
            try:
                yield
            finally:
                self._in_transaction = False
            self._warning = ""
        if connection.closed:  # The driver then skips the commit, and raises nothing.
            raise Unavailable("the connection was lost in a transaction")
        # A commit whose wait for the standby was cancelled succeeds, with only a warning.
        if self._warning:
            raise Unavailable(f"the commit may not have reached a standby: {self._warning}")

    @contextlib.contextmanager
    def long_transaction(self) -> Iterator[None]:
        self._is_long = True
        try:
            with self.transaction():
                for limit in ("statement_timeout", "lock_timeout"):
                    self.execute(f"SET LOCAL {limit} = '{LONG_SECONDS}s'")
                yield
        finally:
            self._is_long = False

    def try_lock(self, number: int) -> bool:
        """An advisory lock, which lasts until `unlock`, or until this process stops running."""
        self._set(idle_session_timeout=f"{IDLE_SECONDS}s")
        [(is_ours,)] = self.execute("SELECT pg_try_advisory_lock(?)", [number]).fetchall()
        if is_ours and not self._keeper:
            self._unlocked.clear()
            self._keeper = threading.Thread(
                target=self._show_life, args=[self.connection()], name="leveret-lock", daemon=True
            )
            self._keeper.start()
        return bool(is_ours)

    def has_lock(self) -> bool:
        return self._keeper is not None

    def unlock(self) -> None:
        self._stop_keeper()
        self._set(idle_session_timeout="0")
        self.execute("SELECT pg_advisory_unlock_all()")

    def _show_life(self, connection: psycopg.Connection) -> None:
        """So the idle limits end a frozen node's session, and not that of one with much to do."""
        while not self._unlocked.wait(IDLE_SECONDS / 10):
            with contextlib.suppress(psycopg.Error):
                connection.execute("", prepare=False)

    def _stop_keeper(self) -> None:
        self._unlocked.set()
        if self._keeper:
            self._keeper.join()
            self._keeper = None

    def translate(self, error: Exception) -> Exception:
        if not isinstance(error, psycopg.Error):
            return error
        if isinstance(error, psycopg.errors.DiskFull):
            return Full(" ".join(str(error).split()))
        self.close()  # The server may have become a standby.
        return Unavailable(" ".join(str(error).split()))

    def own_address(self) -> str:
        with _socket_of(self.connection()) as copy:
            address = copy.getsockname()
        return str(address[0]) if isinstance(address, tuple) else "127.0.0.1"

    def cut(self) -> None:
        """From any thread: make a call that hangs fail."""
        with contextlib.suppress(OSError, psycopg.Error):
            if self._connection:
                with _socket_of(self._connection) as copy:
                    copy.shutdown(socket.SHUT_RDWR)

    def cut_if_overdue(self) -> None:
        """From any thread, while a call is under way."""
        if time.monotonic() - self._asked_at > ANSWER_SECONDS + LONG_SECONDS * self._is_long:
            self.cut()

    def close(self) -> None:
        if self._keeper:
            self.cut()  # It may be waiting for an answer.
            self._stop_keeper()
        if self._connection:
            self._connection.close()

    def _note(self, notice: psycopg.errors.Diagnostic) -> None:
        self._warning = notice.message_primary or "a warning"


def _socket_of(connection: psycopg.Connection) -> socket.socket:
    return socket.socket(fileno=socket.dup(connection.fileno()))
