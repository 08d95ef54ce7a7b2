"""A blocking STOMP client that sends whatever it is told to. It shares no code with the broker."""

import itertools
import re
import socket
from typing import NamedTuple

ESCAPES = {"\\": "\\\\", ":": "\\c", "\n": "\\n", "\r": "\\r"}
MEANINGS = {escaped: meant for meant, escaped in ESCAPES.items()}


class Frame(NamedTuple):
    command: str
    headers: dict
    body: bytes


class Closed(ConnectionError):
    pass


def frame(command, body=b"", headers=(), **named):
    """In a keyword, an underscore stands for a dash."""
    pairs = {name.replace("_", "-"): value for name, value in named.items()} | dict(headers)
    table = str.maketrans(ESCAPES)
    lines = [f"{name.translate(table)}:{str(pairs[name]).translate(table)}\n" for name in pairs]
    return f"{command}\n{''.join(lines)}\n".encode(errors="surrogateescape") + body + b"\0"


def read_head(head):
    command, *lines = head.decode(errors="surrogateescape").split("\n")
    pairs = [[re.sub(r"\\.", lambda m: MEANINGS[m[0]], p) for p in n.split(":")] for n in lines]
    assert len(dict(pairs)) == len(pairs), f"a header comes twice in {head!r}"
    return command, dict(pairs)


def take_frame(buffer):
    """Removes the first, if it is whole."""
    while buffer[:1] == b"\n":
        del buffer[0]
    if (blank := buffer.find(b"\n\n")) < 0:
        return None
    command, headers = read_head(bytes(buffer[:blank]))
    end = blank + 2 + int(headers.get("content-length", 0))
    if len(buffer) <= end:
        return None
    assert buffer[end] == 0
    body = bytes(buffer[blank + 2 : end])
    del buffer[: end + 1]
    return Frame(command, headers, body)


class Client:
    def __init__(self, port, version="1.2", timeout=20, tls=None, sock=None, **headers):
        """Without a version, it sends no CONNECT. Otherwise `greeting` is the answer."""
        self.socket = sock or socket.create_connection(("127.0.0.1", port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.unclaimed = []
        self._buffer = bytearray()
        self._receipts = itertools.count()
        if version:
            self.send("CONNECT", accept_version=version, **headers)
            self.greeting = self.read()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send(self, *arguments, **named):
        self.socket.sendall(frame(*arguments, **named))

    def do(self, *arguments, **named):
        """Returns when the receipt has come."""
        receipt = f"r{next(self._receipts)}"
        self.send(*arguments, receipt=receipt, **named)
        answer = self.expect("RECEIPT", "ERROR")
        assert (answer.command, answer.headers.get("receipt-id")) == ("RECEIPT", receipt), answer

    def sync(self):
        """Returns the messages that had been sent to it by now."""
        self.do("BEGIN", transaction="sync")
        self.do("ABORT", transaction="sync")
        found, self.unclaimed = self.unclaimed, []
        return found

    def expect(self, *commands):
        for index, each in enumerate(self.unclaimed):
            if each.command in commands:
                return self.unclaimed.pop(index)
        while (found := self.read()).command not in commands:
            self.unclaimed.append(found)
        return found

    def message(self):
        return self.expect("MESSAGE")

    def error(self):
        """Its title and its text."""
        found = self.expect("ERROR")
        return found.headers["message"], found.body.decode()

    def rest(self):
        """All the frames until the broker closes the socket."""
        try:
            while True:
                self.unclaimed.append(self.read())
        except ConnectionError:
            return self.unclaimed

    def read(self):
        while (found := take_frame(self._buffer)) is None:
            self._fill()
        return found

    def _fill(self):
        if not (data := self.socket.recv(1 << 18)):
            raise Closed("the broker closed the socket")
        self._buffer += data
