"""A connection to PostgreSQL that opens itself again after a failure."""

import contextlib
import os
import socket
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


class Link:
    def __init__(self, url: str, label: str) -> None:
        """`label` is how other nodes find this one's sessions."""
        try:
            self._options: dict[str, Any] = (
                DEFAULTS | conninfo_to_dict(url) | {"application_name": label}
            )
        except psycopg.Error:  # Its text may quote the password.
            raise StartupError(
                "the store must look like postgresql://user:password@host/database"
            ) from None
        self.name = f"PostgreSQL at {self._options.get('host', 'the default host')}"
        self._connection: psycopg.Connection | None = None
        self._warning = ""

    def connection(self) -> psycopg.Connection:
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(autocommit=True, **self._options)
            self._connection.add_notice_handler(self._note)
            self._connection.execute(
                f"SET search_path = {SCHEMA}; SET client_min_messages = warning"
            )
            self._connection.execute(
                "SELECT set_config('synchronous_commit', 'on', false)"
                " WHERE current_setting('synchronous_commit') = 'off'"
            )
        return self._connection

    def execute(self, statement: str, values: Sequence[object] = ()) -> psycopg.Cursor[Any]:
        return self.connection().execute(statement.replace("?", "%s"), values, binary=True)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self.connection().transaction():
            yield
            self._warning = ""
        # A commit whose wait for the standby was cancelled succeeds, with only a warning.
        if self._warning:
            raise Unavailable(f"the commit may not have reached a standby: {self._warning}")

    def translate(self, error: Exception) -> Exception:
        if not isinstance(error, psycopg.Error):
            return error
        if isinstance(error, psycopg.errors.DiskFull):
            return Full(" ".join(str(error).split()))
        self.close()  # The server may have become a standby.
        return Unavailable(" ".join(str(error).split()))

    def own_address(self) -> str:
        with socket.socket(fileno=os.dup(self.connection().fileno())) as copy:
            return "127.0.0.1" if copy.family == socket.AF_UNIX else str(copy.getsockname()[0])

    def cut(self) -> None:
        """From any thread: make a call that hangs fail."""
        with contextlib.suppress(OSError, psycopg.Error):
            if self._connection:
                with socket.socket(fileno=os.dup(self._connection.fileno())) as copy:
                    copy.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _note(self, notice: psycopg.errors.Diagnostic) -> None:
        self._warning = notice.message_primary or "a warning"
