"""A client that reports every frame it receives."""

from __future__ import annotations

import contextlib
import re
import socket
import time

from conformance.resp.notation import (
    Frame,
    WireError,
    to_bytes,
)

QUIET_S = 0.03  # how long a connection must stay silent to count as blocked
MAX_DEPTH = 16


def encode(args: list[str]) -> bytes:
    return to_bytes(f"*{len(args)}\r\n" + "".join(f"${len(arg)}\r\n{arg}\r\n" for arg in args))


class Connection:
    def __init__(self, address: tuple[str, int], timeout: float) -> None:
        self.timeout = timeout
        self.sock = socket.create_connection(address, timeout)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.inbox = bytearray()
        self.deadline = 0.0

    def send(self, data: bytes) -> None:
        self.sock.settimeout(self.timeout)
        self.sock.sendall(data)

    def call(self, *args: str) -> Frame:
        self.send(encode(list(args)))
        return self.read()

    def read(self) -> Frame:
        self.deadline = time.monotonic() + self.timeout
        try:
            if not self.inbox and not self._fill():
                return Frame("", "(closed)")
            return self._frame(0)
        except TimeoutError:
            raise WireError(f"no complete reply within {self.timeout:g} s") from None

    def poll(self) -> Frame:
        """Return the next frame if one starts to arrive soon."""
        self.deadline = time.monotonic() + QUIET_S
        try:
            if not self.inbox:
                self._fill()
        except TimeoutError:
            return Frame("", "(nothing)")
        return self.read()

    def hang_up(self) -> bytes:
        """Close, let the server close too, and return whatever was left unread."""
        self.deadline = time.monotonic() + self.timeout
        with self.sock, contextlib.suppress(OSError):
            self.sock.shutdown(socket.SHUT_WR)
            while not self.inbox and self._fill():
                pass
        return bytes(self.inbox)

    def _fill(self) -> bool:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        self.sock.settimeout(left)
        try:
            data = self.sock.recv(1 << 16)
        except ConnectionResetError:
            return False
        self.inbox += data
        return bool(data)

    def _take(self, size: int | None = None) -> str:
        """Consume `size` bytes, or a line, and the CRLF after it."""
        while (end := self.inbox.find(b"\r\n") if size is None else size) < 0 or len(
            self.inbox
        ) < end + 2:
            if not self._fill():
                raise WireError("connection closed in the middle of a reply")
        if self.inbox[end : end + 2] != b"\r\n":
            raise WireError("string is not as long as announced")
        text = self.inbox[:end].decode("latin-1")
        del self.inbox[: end + 2]
        return text

    def _frame(self, depth: int) -> Frame:
        line = self._take()
        kind, rest = line[:1], line[1:]
        if null := {"$-1": "nil", "*-1": "nil[]", "_": "null"}.get(line):
            return Frame("", null)
        if re.fullmatch(r":-?[0-9]{1,20}|[-+,#(].*", line):
            return Frame(kind, rest)
        if re.fullmatch(r"[$=!][0-9]{1,10}", line):
            return Frame(kind, self._take(int(rest)))
        if re.fullmatch(r"[*~>%][0-9]{1,10}", line) and depth < MAX_DEPTH:
            count = int(rest) * (2 if kind == "%" else 1)
            return Frame(kind, items=[self._frame(depth + 1) for _ in range(count)])
        raise WireError(f"not RESP: {line[:80]!r}")
