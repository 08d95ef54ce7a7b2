"""Clients that send a lot at once and parse nothing, so that the broker is what gets measured."""

import selectors
import socket
import threading
import time

from conformance.amqp.client import HANDSHAKE
from conformance.amqp.wire import (
    BODY,
    HEADER,
    METHOD,
    PROTOCOL_HEADER,
    encode_frame,
    encode_header,
    encode_method,
)

PATIENCE_SECONDS = 60
PIECE = 100_000


def method(name, channel=1, **fields):
    return encode_frame(METHOD, channel, encode_method(name, fields))


def message(key, body=b"x", exchange="", channel=1, **properties):
    frames = [
        method("basic.publish", channel, exchange=exchange, routing_key=key),
        encode_frame(HEADER, channel, encode_header(len(body), properties)),
    ]
    frames += [
        encode_frame(BODY, channel, body[at : at + PIECE]) for at in range(0, len(body), PIECE)
    ]
    return b"".join(frames)


def declare(queue, durable=True, **arguments):
    named = {f"x-{name.replace('_', '-')}": value for name, value in arguments.items()}
    return method("queue.declare", queue=queue, durable=durable, arguments=named)


def command(*words):
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in encoded)


# The id of basic.deliver, and the length of a consumer tag that the broker has made up.
DELIVER = b"\x00\x3c\x00\x3c\x1f"


class Bulk:
    question = answer = b""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.latest = b""

    def until(self, marker, times=1, sending=b""):
        """Send and read until `marker` has come so many times. Returns the seconds taken."""
        unsent, started, overlap = memoryview(sending), time.perf_counter(), b""
        with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
            selector.register(self.socket, selectors.EVENT_READ)
            while times > 0 or unsent:
                selector.modify(
                    self.socket, selectors.EVENT_READ | selectors.EVENT_WRITE * bool(unsent)
                )
                for _, events in selector.select(PATIENCE_SECONDS) or [self._fail("no answer")]:
                    if events & selectors.EVENT_READ:
                        data = self.socket.recv(1 << 20) or self._fail("the broker hung up")
                        self.latest = overlap + data
                        times -= self.latest.count(marker)
                        overlap = self.latest[1 - len(marker) :]
                    elif unsent:
                        unsent = unsent[self.socket.send(unsent[: 1 << 20]) :]
        return time.perf_counter() - started

    def do(self, *parts):
        """Returns the seconds until the broker had dealt with them all."""
        return self.until(self.answer, sending=b"".join([*parts, self.question]))

    def _fail(self, what):
        raise ConnectionError(f"{what}, after {self.latest[-300:]!r}")

    def close(self):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


class Amqp(Bulk):
    question = method("channel.flow", active=True)
    answer = method("channel.flow-ok", active=True)
    greeting = (
        method("connection.start-ok", 0, mechanism="PLAIN", response=HANDSHAKE["response"])
        + method("connection.tune-ok", 0, channel_max=2047, frame_max=HANDSHAKE["frame_max"])
        + method("connection.open", 0, virtual_host="/")
        + method("channel.open")
    )

    def __init__(self, port):
        super().__init__(port)
        self.until(b"en_US", sending=PROTOCOL_HEADER)
        self.do(self.greeting)

    def ready(self, queue):
        self.do(method("queue.declare", queue=queue, passive=True))
        end = len(self.answer) + 5
        return int.from_bytes(self.latest[-end - 4 : -end], "big")


class Resp(Bulk):
    question, answer = command("PING"), b"+PONG\r\n"


class Bystander:
    """Sends itself one message at a time, and notes the longest round trip by some clock."""

    def __init__(self, port, clock=time.perf_counter):
        self.longest, self._clock = 0, clock
        self._client, self._failure, self._done = Amqp(port), None, threading.Event()
        self._client.do(
            method("queue.declare", queue="bystander", exclusive=True),
            method("basic.consume", queue="bystander", no_ack=True),
        )
        self._thread = threading.Thread(target=self._run)

    def _run(self):
        ping = message("bystander")
        try:
            while True:
                started = self._clock()
                self._client.until(DELIVER, sending=ping)
                self.longest = max(self.longest, self._clock() - started)
                if self._done.wait(0.002):
                    return
        except OSError as failure:
            self._failure = failure

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._thread.join()
        self._client.do(method("queue.delete", queue="bystander"))
        self._client.close()
        if self._failure:
            raise self._failure
