"""The connection class of methods: from the protocol header to an open session."""

from collections.abc import Callable
from typing import Any

from pamqp.commands import Connection as Methods

from leveret.core.auth.identity import NOBODY, Identity
from leveret.core.base.actor import Actor
from leveret.core.base.errors import AccessRefused, ChannelMisuse, CommandInvalid, NotAllowed
from leveret.core.base.meters import AMQP091
from leveret.core.base.table import Table
from leveret.core.base.text import to_text
from leveret.login import sasl
from leveret.login.backend import Credentials
from leveret.protocols.admission import log_in, server_properties
from leveret.protocols.amqp import codec, frames
from leveret.protocols.amqp.wire import Wire

PROTOCOL = "AMQP 0-9-1"
CAPABILITIES = (
    "publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
    "connection.blocked", "consumer_priorities", "authentication_failure_close",
    "per_consumer_qos", "direct_reply_to",
)  # fmt: skip
# Some 0-9-1 clients still send the header of 0-9.
HEADERS = (frames.PROTOCOL_HEADER, b"AMQP\x01\x01\x00\x09")
# RabbitMQ answers all else, even AMQP 1.0 without SASL, with the header of SASL for AMQP 1.0.
ANSWER_TO_STRANGERS = b"AMQP\x03\x01\x00\x00"


class Handshake:
    def __init__(self, connection: Wire) -> None:
        self._connection = connection
        self._tuning = connection.node.tuning
        self._expected: codec.Method = Methods.StartOk
        self._identity: Identity | None = None
        self.client_properties = Table()
        self.mechanism = ""

    def greet(self, header: bytes) -> None:
        connection = self._connection
        if header not in HEADERS:
            connection.warn(f"expected the AMQP 0-9-1 header, or 1.0's for SASL, got {header!r}")
            is_akin = header.startswith(b"AMQP\x00\x00") and header[6] >= 9
            connection.outbox.send(frames.PROTOCOL_HEADER if is_akin else ANSWER_TO_STRANGERS)
            connection.hang_up()
            return
        capabilities = {"capabilities": dict.fromkeys(CAPABILITIES, True)}
        properties = Table.of({**capabilities, **server_properties(connection.node)})
        mechanisms = " ".join(sasl.offered(self._tuning, connection.transport)).encode()
        self._offer(Methods.Start, 0, 9, properties, mechanisms, b"en_US")

    def _offer(self, method: codec.Method, *values: Any) -> None:
        if not self._connection.is_greeted:
            self._connection.send(method, *values)

    def on_method(self, method: codec.Method, values: list[Any]) -> None:
        steps: dict[codec.Method, Callable[..., None]] = {
            Methods.StartOk: self._start_ok,
            Methods.TuneOk: self._tune_ok,
            Methods.Open: self._open,
            Methods.UpdateSecret: self._update_secret,
        }
        if method is not self._expected:
            state = "running" if self._connection.session else "starting"
            raise ChannelMisuse(f"unexpected method in connection state {state}")
        steps[method](*values)

    def _start_ok(self, properties: Table, mechanism: str, response: bytes, locale: str) -> None:
        connection, tuning = self._connection, self._tuning
        self.client_properties, self.mechanism = properties, mechanism
        if isinstance(capabilities := properties.get("capabilities"), dict):
            connection.capabilities = capabilities
        if connection.vouched_for:
            self._logged_in(connection.vouched_for)
        elif mechanism not in sasl.offered(tuning, connection.transport):
            raise CommandInvalid(f"unknown authentication mechanism '{mechanism}'")
        elif credentials := sasl.credentials(mechanism, response, tuning, connection.transport):
            log_in(
                connection,
                Credentials(*credentials, connection.is_local()),
                self._logged_in,
                counted_as=AMQP091,
                protocol=PROTOCOL,
                mechanism=mechanism,
                label=self.label(),
            )
        else:
            self._logged_in(None)

    def label(self) -> str:
        return self.client_properties.text("connection_name") or ""

    def _logged_in(self, identity: Identity | None) -> None:
        connection, tuning = self._connection, self._tuning
        self._identity = identity
        connection.stranger = Actor(
            identity.name if identity else "", connection.name, self.label()
        )
        if identity:
            self._offer(
                Methods.Tune, tuning.channel_max, tuning.frame_max, tuning.heartbeat_seconds
            )
            self._expected = Methods.TuneOk
        elif connection.can("authentication_failure_close"):
            refusal = AccessRefused(
                f"Login was refused using authentication mechanism {self.mechanism}. "
                "For details see the broker logfile."
            )
            connection.fail(refusal, 0)
        else:
            connection.hang_up()

    def _tune_ok(self, channel_max: int, frame_max: int, heartbeat: int) -> None:
        connection, tuning = self._connection, self._tuning
        frame_max = frame_max or tuning.frame_max
        if not frames.MIN_FRAME_MAX <= frame_max <= tuning.frame_max:
            raise NotAllowed(
                f"negotiated frame_max = {frame_max} is outside the allowed range "
                f"{frames.MIN_FRAME_MAX} to {tuning.frame_max}"
            )
        if 0 < tuning.channel_max < channel_max:
            raise NotAllowed(
                f"negotiated channel_max = {channel_max} is higher than "
                f"the maximum allowed value ({tuning.channel_max})"
            )
        connection.frame_max, connection.channel_max = frame_max, channel_max or tuning.channel_max
        if heartbeat:
            connection.start_heartbeats(heartbeat, frames.HEARTBEAT_FRAME)
        self._expected = Methods.Open

    def _open(self, vhost: str, capabilities: str, insist: bool) -> None:
        connection = self._connection
        assert self._identity
        if connection.leaves_for(vhost, self._identity):
            return
        connection.open_session(self._identity, vhost, self.label())
        connection.send(Methods.OpenOk, "")
        self._expected = Methods.UpdateSecret

    def _update_secret(self, secret: bytes, reason: str) -> None:
        session = self._connection.session
        assert session
        identity = session.identity or NOBODY
        self._connection.after(
            self._connection.site.logins.renew(identity, to_text(secret), session.actor),
            self._renewed,
        )

    def _renewed(self, identity: Identity | None) -> None:
        connection = self._connection
        if identity is None:
            refusal = NotAllowed("New secret was refused by one of the backends")
            connection.fail(refusal, Methods.UpdateSecret.index)
            return
        if identity is not NOBODY:
            connection.assume(identity)
        connection.send(Methods.UpdateSecretOk)
