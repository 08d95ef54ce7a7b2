"""A client that reports every frame it receives."""

import argparse
import contextlib
import re
import socket
import struct
from dataclasses import dataclass, field

from conformance.amqp.notation import (
    Failure,
    Fields,
    to_text,
)
from conformance.amqp.wire import (
    BODY,
    FRAME_END,
    FRAME_OVERHEAD,
    HEADER,
    HEARTBEAT,
    METHOD,
    WITH_CONTENT,
    Reader,
    encode_frame,
    encode_header,
    encode_method,
)

HANDSHAKE: Fields = {
    "mechanism": "PLAIN",
    "response": "\0guest\0guest",
    "capabilities": {"authentication_failure_close": True, "consumer_cancel_notify": True},
    "channel_max": 2047,
    "frame_max": 131072,
    "heartbeat": 0,
    "virtual_host": "/",
}
# RabbitMQ ends these reply texts with Erlang terms. Only the part matched here is compared.
OWN_WORDS_FOLLOW = re.compile(
    r"FRAME_ERROR - |UNEXPECTED_FRAME - type|RESOURCE_LOCKED - .* are not supported by "
    r"|PRECONDITION_FAILED - ("
    r"invalid arg '.*?' for queue '.*?' in vhost '.*?'|invalid expiration '.*?'|invalid message"
    r"|Invalid x-match field|The binding key must be|Cannot declare a server-named queue)"
)


@dataclass
class Event:
    """A method with its content, or something else that was seen on a connection."""

    address: str
    name: str
    fields: Fields = field(default_factory=dict)
    content: Fields = field(default_factory=dict)

    @property
    def lane(self) -> str:
        """Order counts only within a lane: replies, the outcomes of publishes, or one consumer."""
        if self.name in ("basic.return", "basic.ack", "basic.nack", "tx.commit-ok"):
            return "publisher"
        return f"consumer {self.fields['consumer_tag']}" if "consumer_tag" in self.fields else ""

    @property
    def is_reply(self) -> bool:
        return self.name.endswith(("-ok", ".get-empty", ".tune", ".start", ".secure", ".close"))


@dataclass
class Channel:
    open: bool = False
    raw: bool = False  # may be in the middle of a message, so cannot take a barrier
    confirmed: set[int] = field(default_factory=set)
    message: Event | None = None
    body_size: int | None = None
    body: bytes = b""


class Connection:
    """One socket. It answers close methods by itself and adds all it receives to `events`."""

    def __init__(self, letter: str, options: argparse.Namespace, events: list[Event]) -> None:
        self.letter, self.events = letter, events
        self.socket = socket.create_connection((options.host, options.port), options.timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.alive = True
        self.frame_max: int = HANDSHAKE["frame_max"]
        self.channels: dict[int, Channel] = {}
        self.buffer = b""
        self.report_heartbeat = False

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.alive = False
        self.channels.clear()
        self.socket.close()

    def channel(self, number: int) -> Channel:
        return self.channels.setdefault(number, Channel())

    def write(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # the next read reports it
            if self.alive:
                self.socket.sendall(data)

    def send(self, number: int, name: str, fields: Fields) -> None:
        self.write(encode_frame(METHOD, number, encode_method(name, fields)))

    def publish(self, number: int, fields: Fields, properties: Fields, body: bytes) -> None:
        room = self.frame_max - FRAME_OVERHEAD
        parts = [(METHOD, encode_method("basic.publish", fields))]
        parts += [(HEADER, encode_header(len(body), properties))]
        parts += [(BODY, body[start : start + room]) for start in range(0, len(body), room)]
        self.write(b"".join(encode_frame(kind, number, payload) for kind, payload in parts))

    def read(self) -> None:
        try:
            data = self.socket.recv(1 << 18)
        except ConnectionError:
            data = b""
        self.buffer += data
        while self.alive and len(self.buffer) >= FRAME_OVERHEAD:
            if self.buffer.startswith(b"AMQP"):
                self._report("protocol-header", {"version": self.buffer[4:8]})
                self.buffer = self.buffer[8:]
                continue
            kind, number, size = struct.unpack_from(">BHI", self.buffer)
            size += FRAME_OVERHEAD
            if size > self.frame_max:
                raise Failure(f"the broker sent a frame of {size} bytes, more than frame_max")
            if size > len(self.buffer):
                break
            frame, self.buffer = self.buffer[:size], self.buffer[size:]
            if frame[-1] != FRAME_END:
                raise Failure("the broker sent a frame with a wrong end marker")
            self._on_frame(kind, number, frame[7:-1])
        if self.alive and not data:
            self._report("socket-closed", {})
            self.close()

    def _report(self, name: str, fields: Fields) -> None:
        self.events.append(Event(f"{self.letter}0", name, fields))

    def _on_frame(self, kind: int, number: int, payload: bytes) -> None:
        channel = self.channel(number)
        if kind == HEARTBEAT:
            if self.report_heartbeat:  # only the first after the handshake: the rest is timing
                self._report("heartbeat", {})
            self.report_heartbeat = False
        elif kind == METHOD and not channel.message:
            self._on_method(number, Event(f"{self.letter}{number}", *Reader(payload).method()))
        elif kind == HEADER and channel.message and channel.body_size is None:
            channel.body_size, channel.message.content = Reader(payload).header()
        elif (
            kind == BODY and channel.body_size and len(channel.body + payload) <= channel.body_size
        ):
            channel.body += payload
        else:
            raise Failure(f"the broker sent an unexpected frame of type {kind} on channel {number}")
        if channel.message and channel.body_size == len(channel.body):
            channel.message.content["body"] = to_text(channel.body)
            self.events.append(channel.message)
            channel.message, channel.body_size, channel.body = None, None, b""

    def _on_method(self, number: int, event: Event) -> None:
        channel, fields = self.channel(number), event.fields
        if event.name in WITH_CONTENT:
            channel.message = event
            return
        if event.name in ("basic.ack", "basic.nack"):  # one event per tag, however they are batched
            last = fields["delivery_tag"]
            covered = set(range(1, min(last, 1 << 16))) if fields["multiple"] else set()
            tags = (covered - channel.confirmed) | {last}
            channel.confirmed |= tags
            self.events += [Event(event.address, event.name, {"delivery_tag": t}) for t in tags]
            return
        self.events.append(event)
        if event.name in ("channel.close", "connection.close"):
            self.send(number, f"{event.name}-ok", {})
            if fixed := OWN_WORDS_FOLLOW.match(fields["reply_text"]):
                fields["reply_text"] = fixed[0] + "..."
        if event.name == "connection.start":  # leave out product, version, node name and so on
            capabilities = fields["server_properties"].get("capabilities")
            fields["server_properties"] = {"capabilities": capabilities}
            fields["mechanisms"] = " ".join(sorted(fields["mechanisms"].split()))
        elif event.name == "connection.open-ok":
            self.report_heartbeat = True
        elif event.name == "channel.open-ok":
            channel.open = True
        elif event.name.startswith("channel.close"):
            del self.channels[number]
        elif event.name.startswith("connection.close"):
            self.close()
