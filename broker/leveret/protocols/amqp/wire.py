"""A connection as its handshake and its channels see it: flow control, and the way to fail."""

from typing import Any, Final

from pamqp import commands

from leveret.core.base.errors import BrokerError
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes
from leveret.core.log.journal import Journal
from leveret.protocols.amqp import codec
from leveret.protocols.amqp.confirms import Confirms
from leveret.protocols.amqp.reader import FrameReader
from leveret.protocols.messaging import MessagingConnection, level_for
from leveret.protocols.site import Site

CLOSE_SECONDS: Final = 3


class Wire(MessagingConnection, FrameReader):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.expect_frames(site.node.tuning.initial_frame_max)
        self.channel_max = 0
        self.capabilities: dict[str, object] = {}
        self.told_blocked = False
        self._publishes = False
        self._alarmed = len(site.node.alarms) > 0
        self._confirming: list[Confirms] = []

    def forget_channel(self, number: int) -> None:
        raise NotImplementedError

    def send(self, method: codec.Method, *values: Any) -> None:
        self.outbox.send(codec.encode(0, method, *values))

    def can(self, capability: str) -> bool:
        return self.capabilities.get(capability) is True

    def confirm_soon(self, confirms: Confirms) -> None:
        """At the end of this read, so that one frame covers all its publishes."""
        if not self._confirming or self._confirming[-1] is not confirms:
            self._confirming.append(confirms)

    def send_confirms(self) -> None:
        if self._confirming:
            for confirms in self._confirming:
                confirms.send_due()
            self._confirming = []

    # Flow control. Reading stops only at a publish, so a client's earlier acks still count.

    def admits_publish(self, journal: Journal) -> bool:
        self._publishes = True
        if self._alarmed:
            self._announce_alarms()
            return False
        return not (self.must_wait_for_store(journal) or self.must_wait_for_client())

    def alarms_changed(self) -> None:
        self._alarmed = len(self.node.alarms) > 0
        if self._publishes and not self.closing:
            self._announce_alarms()
        self.resume()

    def _announce_alarms(self) -> None:
        if self.told_blocked != self._alarmed:
            self.told_blocked = self._alarmed
            if not self.can("connection.blocked"):
                return
            if self._alarmed:
                self.send(commands.Connection.Blocked, _fit(" & ".join(self.node.alarms.values())))
            else:
                self.send(commands.Connection.Unblocked)

    # Failing.

    def report(self, number: int, close: codec.Method, error: BrokerError, method_id: int) -> bytes:
        """Log an error, and return the frame that tells the client."""
        text = _fit(error.reply_text)
        summed = self.logbook.channels if number else self.logbook.connections
        what = f"channel {number}" if number else "the connection"
        method = codec.BY_ID.get(method_id)
        cause = "" if method is None else f" after {method.name.lower()}"
        self.write_log(
            summed, level_for(error), f"closing {what}{cause}: {error.reply_text!r}", text
        )
        return codec.encode(number, close, error.code, text, method_id >> 16, method_id & 0xFFFF)

    def fail(self, error: Exception, method_id: int) -> None:
        error = self.as_broker_error(error)
        if not self.closing:
            farewell = self.report(0, commands.Connection.Close, error, method_id)
            self.release()
            self.outbox.send_last(farewell)
            self.set_deadline(CLOSE_SECONDS)
            self.resume()

    def disconnect(self, error: BrokerError) -> None:
        if self.session is None and not self.closing:
            self.abort()
        else:
            self.fail(error, 0)


def _fit(text: str) -> str:
    """Valid UTF-8 that fits a short string, since clients decode it."""
    data = to_bytes(text)
    if len(data) > SHORT_STRING_MAX:
        data = data[: SHORT_STRING_MAX - 3] + b"..."
    return data.decode("utf-8", "ignore")
