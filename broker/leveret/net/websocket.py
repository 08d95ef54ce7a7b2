"""Carries any protocol over WebSocket. To that protocol it is a transport like any other."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from http import HTTPStatus
from time import perf_counter
from typing import Any, NamedTuple, cast

from websockets import frames
from websockets.exceptions import InvalidHeader, NegotiationError
from websockets.extensions.permessage_deflate import enable_server_permessage_deflate
from websockets.headers import parse_authorization_basic
from websockets.http11 import Request
from websockets.protocol import Event, State
from websockets.server import ServerProtocol
from websockets.typing import Origin, Subprotocol

from leveret.config.model import WebSocketSettings
from leveret.core.base.tuning import UNLIMITED
from leveret.net.connection import LINGER_SECONDS
from leveret.net.dialect import Dialect
from leveret.net.outbox import FLOOD_BYTES
from leveret.net.pacing import LAST_TURN_SECONDS, TURN_SECONDS, forbid_reading_ahead

# Until the protocol has said a word, which shows that it has judged the login. It holds for
# the bytes that come, and for those that they stand for.
MAX_STRANGER_BYTES = 256 * 1024
# Compressed, so many bytes can stand for a thousand times as many.
SLICE_BYTES = 16 * 1024
MAX_REASON_LOGGED = 200

_DATA = (frames.Opcode.TEXT, frames.Opcode.BINARY, frames.Opcode.CONT)
# The library's own lines would show frames, and with them passwords.
_SILENT = logging.Logger("websockets", logging.CRITICAL)


class WebSite(NamedTuple):
    """What the sockets of one plugin share."""

    settings: WebSocketSettings
    dialect: Dialect
    max_message_bytes: int
    handshake_seconds: float
    accept: Callable[[], asyncio.BaseProtocol]
    warn: Callable[[str, str], None]  # Of which socket, and why it was refused or closed.
    present: set["WebSocket"]


class WebSocket(asyncio.Protocol):
    def __init__(self, site: WebSite) -> None:
        self._site = site
        self._inner: asyncio.Protocol | None = None
        self._unparsed = memoryview(b"")
        self._events: deque[Event] = deque()
        self._half_written = bytearray()
        self._login: tuple[str, str] | None = None
        self._stranger_bytes: int | None = 0
        self._spent = 0.0  # In seconds, since it last let others have a turn.
        self._is_paused = False  # By the protocol.
        self._is_held = False  # The socket is not read until all that has come is taken.
        self._is_ended = self._was_heard = False
        self._is_dismissed = False  # This side has closed the socket.
        settings = site.settings
        self._wire = ServerProtocol(
            origins=[None, *map(Origin, settings.origins)] if settings.origins else None,
            extensions=enable_server_permessage_deflate(None) if settings.compress else None,
            select_subprotocol=lambda _, offered: self._choose_subprotocol(offered),
            max_size=min(site.max_message_bytes, settings.max_frame_size),
            logger=_SILENT,
        )

    # To the socket, a protocol.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast("asyncio.Transport", transport)
        forbid_reading_ahead(transport)
        self._loop = asyncio.get_running_loop()
        self._site.present.add(self)
        self._deadline = self._loop.call_later(self._site.handshake_seconds, self.abort)

    def data_received(self, data: bytes) -> None:
        self._was_heard = True
        self._unparsed = memoryview(bytes(self._unparsed) + data if self._unparsed else data)
        self._go_on()

    def pause_writing(self) -> None:
        if self._inner:
            self._inner.pause_writing()

    def resume_writing(self) -> None:
        if self._inner:
            self._inner.resume_writing()

    def eof_received(self) -> None:
        """TLS tells of it even during a pause, when frames are still to pass on."""
        ends, room = perf_counter() + LAST_TURN_SECONDS, FLOOD_BYTES
        while self._inner and not self._is_dismissed and room > 0 and perf_counter() < ends:
            self._inner.eof_received()
            if self._events:
                room -= self._waiting_bytes()  # A protocol that is blocked only piles them up.
                self._take_events()
            elif self._unparsed:
                self._parse_slice()
            else:
                return

    def connection_lost(self, error: Exception | None) -> None:
        self.eof_received()
        self._site.present.discard(self)
        self._deadline.cancel()
        if self._inner:
            self._inner.connection_lost(error)

    def _go_on(self) -> None:
        """Empty frames and compressed heart-beats take time that no protocol would count."""
        while not (self._is_paused or self._socket.is_closing()):
            started = perf_counter()
            if self._events:
                self._take_events()
            elif self._is_ended:
                self._end()
            elif not self._unparsed:
                self._hold(False)
                return
            elif self._spent > TURN_SECONDS:
                self._spent = 0.0
                self._hold(True)
                self._loop.call_soon(self._go_on)
                return
            else:
                self._parse_slice()
            self._spent += perf_counter() - started

    def _hold(self, is_held: bool) -> None:
        if is_held != self._is_held:
            self._is_held = is_held
            (self._socket.pause_reading if is_held else self._socket.resume_reading)()

    def _parse_slice(self) -> None:
        if self._stranger_bytes is not None and self._stranger_bytes > MAX_STRANGER_BYTES:
            self._wire.fail(frames.CloseCode.MESSAGE_TOO_BIG, "too much came before the login")
        else:
            piece, self._unparsed = self._unparsed[:SLICE_BYTES], self._unparsed[SLICE_BYTES:]
            self._wire.receive_data(bytes(piece))
            self._events.extend(self._wire.events_received())
            if self._stranger_bytes is not None:
                self._stranger_bytes += max(len(piece), self._waiting_bytes())
        if self._flush() and self._socket.get_write_buffer_size() > 2 * FLOOD_BYTES:
            self._warn("dropped, since it sends pings, and does not read the answers")
            self.abort()

    def _waiting_bytes(self) -> int:
        return sum(len(each.data) for each in self._events if isinstance(each, frames.Frame))

    def _take_events(self) -> None:
        """All the data that has come goes on in one piece, as from a socket."""
        pieces: list[bytes] = []
        while self._events:
            event = self._events.popleft()
            if isinstance(event, Request):
                self._answer(event)
                return
            assert isinstance(event, frames.Frame)
            if event.opcode is frames.Opcode.TEXT and not self._site.dialect.takes_text:
                self._wire.fail(frames.CloseCode.UNSUPPORTED_DATA, "its frames must be binary")
                self._events.clear()
                self._flush()
            elif event.opcode in _DATA:
                pieces.append(bytes(event.data))
        if self._inner and (data := b"".join(pieces)):
            self._inner.data_received(data)

    def _end(self) -> None:
        wire = self._wire
        if wire.handshake_exc is not None:
            self._warn(f"refused: {str(wire.handshake_exc)[:MAX_REASON_LOGGED]!r}")
        elif wire.close_sent is not None and wire.close_rcvd is None:
            self._warn(f"closed: {wire.close_sent.reason}")
        self._close_socket()

    def _warn(self, text: str) -> None:
        peer, local = map(self._socket.get_extra_info, ("peername", "sockname"))
        name = "{}:{} -> {}:{}".format(*peer[:2], *local[:2]) if peer and local else ""
        self._site.warn(name, text)

    # The handshake.

    def _answer(self, request: Request) -> None:
        site, wire = self._site, self._wire
        if request.path.partition("?")[0] != site.settings.path:
            response = wire.reject(HTTPStatus.NOT_FOUND, f"The path is {site.settings.path}.\n")
        elif len(site.present) > site.settings.max_connections:
            self._warn("refused, since max_connections is reached")
            response = wire.reject(HTTPStatus.SERVICE_UNAVAILABLE, "Too many connections.\n")
        else:
            response = wire.accept(request)
        if response.status_code != HTTPStatus.SWITCHING_PROTOCOLS or wire.eof_sent:
            self._events.clear()
        if not wire.eof_sent:
            wire.send_response(response)
        self._flush()
        if wire.state is State.OPEN:
            self._open(request)

    def _choose_subprotocol(self, offered: Sequence[Subprotocol]) -> Subprotocol | None:
        dialect = self._site.dialect
        chosen = next((name for name in dialect.subprotocols if name in offered), None)
        if chosen is None and dialect.needs_subprotocol:
            raise NegotiationError(f"the subprotocol must be {' or '.join(dialect.subprotocols)}")
        return Subprotocol(chosen) if chosen else None

    def _open(self, request: Request) -> None:
        settings = self._site.settings
        self._deadline.cancel()
        for header in request.headers.get_all("Authorization") if settings.use_http_auth else ():
            with suppress(InvalidHeader, UnicodeError):
                self._login = parse_authorization_basic(header)
        if 0 < settings.idle_timeout < UNLIMITED:
            self._look_for_silence(settings.idle_timeout / 1000)
        self._inner = cast("asyncio.Protocol", self._site.accept())
        self._inner.connection_made(cast("asyncio.Transport", self))

    def _look_for_silence(self, seconds: float) -> None:
        if self._was_heard or self._is_held or self._stranger_bytes is not None:
            self._was_heard = False
            self._deadline = self._loop.call_later(seconds, self._look_for_silence, seconds)
        else:
            self._warn("closed, since it was silent for ws_opts.idle_timeout")
            self.close()

    # To the protocol, a transport.

    def write(self, data: bytes) -> None:
        self._stranger_bytes = None
        if self._wire.state is not State.OPEN:
            return
        frame_end = self._site.dialect.frame_end
        if frame_end is None:
            self._wire.send_binary(data)
        else:
            # A relay writes whatever it has read, which may end in the middle of a frame.
            pending = self._half_written
            pending += data
            start = 0
            while end := frame_end(pending, start):
                self._send_frame(bytes(pending[start:end]))
                start = end
            del pending[:start]
        self._flush()

    def _send_frame(self, data: bytes) -> None:
        """A browser drops a connection for text that is not UTF-8."""
        if self._site.settings.sends_text:
            with suppress(UnicodeDecodeError):
                data.decode()
                self._wire.send_text(data)
                return
        self._wire.send_binary(data)

    def writelines(self, parts: Iterable[bytes]) -> None:
        self.write(b"".join(parts))

    def _flush(self) -> bool:
        """Returns whether there was anything."""
        writes = self._wire.data_to_send()
        self._is_ended = self._wire.eof_sent
        if any(writes) and not self._socket.is_closing():
            self._socket.write(b"".join(writes))
        return any(writes)

    def close(self) -> None:
        if self._wire.state is State.OPEN:
            self._wire.send_close(frames.CloseCode.NORMAL_CLOSURE)
            self._flush()
        self._close_socket()

    def _close_socket(self) -> None:
        self._is_dismissed = True
        if not self._socket.is_closing():
            self._socket.close()
            self._deadline.cancel()
            self._deadline = self._loop.call_later(LINGER_SECONDS, self.abort)

    def abort(self) -> None:
        self._is_dismissed = True
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._socket.is_closing()

    def pause_reading(self) -> None:
        self._is_paused = True
        self._hold(True)

    def resume_reading(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self._loop.call_soon(self._go_on)

    def set_protocol(self, protocol: asyncio.Protocol) -> None:
        self._inner = protocol

    def get_protocol(self) -> asyncio.Protocol | None:
        return self._inner

    def set_write_buffer_limits(self, high: int) -> None:
        self._socket.set_write_buffer_limits(high)

    def get_write_buffer_size(self) -> int:
        return self._socket.get_write_buffer_size()

    def get_extra_info(self, name: str) -> Any:
        """Besides a socket's: whether it is a `websocket`, and its `http_login`."""
        own = {"websocket": True, "http_login": self._login}
        return own[name] if name in own else self._socket.get_extra_info(name)
