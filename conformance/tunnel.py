"""A WebSocket that passes for a socket, so that the plain clients can speak through it."""

import io
import socket

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES
from websockets.uri import parse_uri


class Tunnel(io.RawIOBase):
    def __init__(self, port, subprotocol, sock=None):
        self._socket = sock or socket.create_connection(("127.0.0.1", port), 60)
        self.setsockopt, self.shutdown = self._socket.setsockopt, self._socket.shutdown
        address = parse_uri(f"ws://127.0.0.1:{port}/ws")
        self._protocol = ClientProtocol(address, subprotocols=[subprotocol], max_size=None)
        self._unread = bytearray()
        self._protocol.send_request(self._protocol.connect())
        self._flush()
        while not self._receive():
            pass

    def _flush(self):
        self._socket.sendall(b"".join(self._protocol.data_to_send()))

    def _receive(self):
        if not (data := self._socket.recv(1 << 18)):
            raise ConnectionResetError("the broker hung up")
        self._protocol.receive_data(data)
        self._flush()
        return self._protocol.events_received()

    def sendall(self, data):
        if self._protocol.close_rcvd:
            raise ConnectionResetError("the broker closed the WebSocket")
        self._protocol.send_binary(data)
        self._flush()

    def recv(self, size):
        while not self._unread:
            frames = self._receive()
            self._unread += b"".join(each.data for each in frames if each.opcode in DATA_OPCODES)
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def makefile(self, mode):
        return io.BufferedReader(self)

    def close(self):
        super().close()
        if hasattr(self, "_socket"):
            self._socket.close()


def web_mqtt(broker):
    return Tunnel(broker.ports["http/web-mqtt"], "mqtt")


def web_stomp(broker):
    return Tunnel(broker.ports["http/web-stomp"], "v12.stomp")
