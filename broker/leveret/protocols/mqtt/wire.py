"""What every part of an MQTT connection shares: its terms, its output, and how it fails."""

import logging
from collections.abc import Callable
from typing import Final

from leveret.core.base.errors import BrokerError
from leveret.core.base.text import to_bytes
from leveret.core.mqtt import fields
from leveret.core.mqtt.fields import BYTES, MAX_VARINT, MalformedPacket
from leveret.net.cutter import Cutter
from leveret.net.outlet import Outlet
from leveret.protocols.messaging import MessagingConnection
from leveret.protocols.mqtt import codes
from leveret.protocols.mqtt.codes import V5, V31, V311, Violation
from leveret.protocols.mqtt.packets import packet, sized
from leveret.protocols.site import Site

# For each version, its label in the metrics and its name in the API.
LABELS: Final = {V31: "mqtt310", V311: "mqtt311", V5: "mqtt50"}
_NAMES: Final = {V31: "MQTT 3-1", V311: "MQTT 3-1-1", V5: "MQTT 5-0"}
_MAX_REASON: Final = 1000
_WHILE_SENDING: Final = (codes.TOO_LARGE, codes.RECEIVE_MAXIMUM_EXCEEDED)
_PATIENCE_SECONDS: Final = 5


class MqttWire(MessagingConnection, Cutter):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.settings = site.config.mqtt
        self.expect_frames(self.settings.max_first_packet)
        self.version = 0  # Until its CONNECT has said.
        self.is_accepted = False
        # What the client takes.
        self.window = self.settings.prefetch
        self.max_packet = MAX_VARINT
        self.max_aliases = 0
        self._successors: tuple[Callable[[], None], ...] = ()  # They wait for its client id.

    def begin(self) -> None:
        self.outlet = Outlet(self.outbox)
        if self.settings.login_timeout:
            self.set_deadline(self.settings.login_timeout / 1000)

    def protocol_name(self) -> str:
        name = _NAMES[self.version]
        return f"Web {name}" if self.is_web() else name

    def largest_packet(self) -> int:
        """Of the client's."""
        return min(self.settings.max_packet, MAX_VARINT)

    def is_catching_up(self) -> bool:
        """What it has sent may be waiting for a verdict, and end with a DISCONNECT."""
        session = self.session
        return (
            session is not None and session.is_judged_outside and (self.paused or self.has_input())
        )

    def when_caught_up(self, callback: Callable[[], None]) -> None:
        """Or closed."""
        self._successors = (*self._successors, callback)

    def call_successors(self) -> None:
        if self._successors and (self.closing or not self.is_catching_up()):
            successors, self._successors = self._successors, ()
            for successor in successors:
                successor()

    def evict(self) -> None:
        self.fail(Violation(codes.TAKEN_OVER, "another connection has taken over its client id"))

    def warn_of(self, what: str, error: Exception) -> None:
        self.write_log(self.logbook.connections, logging.WARNING, f"{what}: {error}", what)

    def fail(self, error: Exception) -> None:
        if isinstance(error, MalformedPacket):
            error = Violation(codes.MALFORMED, str(error))
        error = self.as_broker_error(error)
        self.warn_of("closed" if self.is_accepted else "refused", error)
        self.disconnect(error)

    def disconnect(self, error: BrokerError) -> None:
        """Before version 5, only a CONNACK can say why."""
        if self.closing:
            return
        reason = codes.reason_for(error)
        if self.version == V5:
            self.outbox.send_last(self._farewell(reason, str(error)))
        elif reason == codes.BAD_VERSION or (
            self.version and not self.is_accepted and reason != codes.MALFORMED
        ):
            self.outbox.send_last(packet(codes.CONNACK, b"\0" + BYTES[codes.return_code(reason)]))
        if reason in _WHILE_SENDING and not self.is_web():
            self._stop_talking()
        else:
            self.hang_up()

    def _stop_talking(self) -> None:
        """To close a socket that is still receiving resets it, and the reason might be lost."""
        self.deaf = True
        self.release()
        self.outbox.flush()
        if self.outbox.held or self.transport.is_closing() or not self.transport.can_write_eof():
            self.hang_up()
        else:
            self.transport.write_eof()
            self.set_deadline(_PATIENCE_SECONDS)

    def _farewell(self, reason: int, text: str) -> bytes:
        if not self.is_accepted and reason in (codes.SHUTTING_DOWN, codes.ADMINISTRATIVE_ACTION):
            reason = codes.FAILURE
        first, start = (codes.DISCONNECT, b"") if self.is_accepted else (codes.CONNACK, b"\0")
        words = to_bytes(text[:_MAX_REASON]).decode(errors="replace").replace("\0", "").encode()
        told = sized(fields.string_property(fields.REASON_STRING, words))
        whole = packet(first, start + BYTES[reason] + told)
        is_small = len(whole) <= self.max_packet
        return whole if is_small else packet(first, start + BYTES[reason] + b"\0")
