"""From the protocol header, through SASL, to an open connection."""

from leveret.core.amqp1.kinds import Symbol
from leveret.core.auth.identity import Identity
from leveret.core.base.actor import Actor
from leveret.core.base.errors import BrokerError
from leveret.core.base.meters import AMQP10
from leveret.core.base.table import Table
from leveret.login import sasl
from leveret.login.backend import Credentials
from leveret.protocols.admission import log_in, server_properties
from leveret.protocols.amqp1 import faults, frames
from leveret.protocols.amqp1.composites import Composite
from leveret.protocols.amqp1.faults import Fault
from leveret.protocols.amqp1.frames import FrameCutter
from leveret.protocols.amqp1.performatives import (
    OpenFrame,
    SaslInit,
    SaslMechanisms,
    SaslOutcome,
    framed,
)
from leveret.protocols.messaging import MessagingConnection

PROTOCOL = "AMQP 1-0"
CAPABILITIES = ["LINK_PAIR_V1_0", "ANONYMOUS-RELAY"]
MIN_IDLE_TIME_OUT = 1000
_OK, _AUTH_FAILED = 0, 1


class Opening:
    def __init__(self, connection: MessagingConnection, cutter: FrameCutter) -> None:
        self.mechanism = ""
        self.opened = OpenFrame("")  # The client's.
        self.channel_max = 0
        self.client_properties = Table()
        self.is_past_sasl = False  # Only then can the client be told of an error.
        self._connection = connection
        self._cutter = cutter
        self._tuning = connection.node.tuning
        self._identity: Identity | None = None
        self._has_answered = False

    def on_header(self, header: bytes) -> None:
        connection = self._connection
        if self._identity is None:
            mechanisms = sasl.offered(self._tuning, connection.transport)
            self._offer(frames.SASL_HEADER + framed(0, SaslMechanisms(mechanisms)))
            return
        self._offer(frames.AMQP_HEADER)
        if header != frames.AMQP_HEADER:
            raise Fault(faults.FRAMING_ERROR, f"expected the AMQP 1.0 header, got {header!r}")
        self.is_past_sasl = True

    def on_frame(self, kind: int, performative: Composite) -> None:
        if kind == frames.SASL and isinstance(performative, SaslInit) and not self.mechanism:
            self._log_in(performative)
        elif kind == frames.AMQP and isinstance(performative, OpenFrame) and self.is_past_sasl:
            self._open(performative)
        else:
            raise Fault(faults.ILLEGAL_STATE, f"unexpected {performative.title} in the handshake")

    def _offer(self, data: bytes) -> None:
        if not self._connection.is_greeted:
            self._connection.outbox.send(data)

    def _log_in(self, init: SaslInit) -> None:
        connection, tuning = self._connection, self._tuning
        mechanism = self.mechanism = str(init.mechanism)
        response = init.initial_response or b""
        if connection.vouched_for:
            self._logged_in(connection.vouched_for)
        elif mechanism not in sasl.offered(tuning, connection.transport):
            connection.warn(f"unknown authentication mechanism {mechanism[:64]!r}")
            self._logged_in(None)
        elif credentials := sasl.credentials(mechanism, response, tuning, connection.transport):
            log_in(
                connection,
                Credentials(*credentials, connection.is_local()),
                self._logged_in,
                counted_as=AMQP10,
                protocol=PROTOCOL,
                mechanism=mechanism,
            )
        else:
            connection.warn(f"a malformed response for the mechanism {mechanism}")
            self._logged_in(None)

    def _logged_in(self, identity: Identity | None) -> None:
        connection = self._connection
        self._identity = identity
        self._offer(framed(0, SaslOutcome(_OK if identity else _AUTH_FAILED)))
        if identity:
            connection.stranger = Actor(identity.name, connection.name)
            self._cutter.expects_header = True
        else:
            connection.hang_up()

    def _open(self, opened: OpenFrame) -> None:
        connection, tuning, hostname = self._connection, self._tuning, opened.hostname or ""
        assert self._identity
        _check_limits(opened)
        is_named = hostname.startswith("vhost:")
        vhost = (
            hostname.removeprefix("vhost:") if is_named else connection.site.config.default_vhost
        )
        if connection.leaves_for(vhost, self._identity):
            return
        self.opened, self.client_properties = opened, _as_table(opened.properties or {})
        self.channel_max = min(opened.channel_max, tuning.session_max_per_connection - 1)
        connection.open_session(self._identity, vhost, self.label())
        self._cutter.frame_max = tuning.frame_max
        self.answer()
        if tuning.heartbeat_seconds:
            connection.start_heartbeats(tuning.heartbeat_seconds, b"")
        if opened.idle_time_out:
            connection.start_beating(opened.idle_time_out / 2000, frames.EMPTY_FRAME)

    def label(self) -> str:
        return self.client_properties.text("connection_name") or ""

    def may_explain(self, error: Exception) -> bool:
        """RabbitMQ hangs up on a client that may not enter its vhost. Its Python client, which
        gives no product, takes a close for a lost connection and dials again without end."""
        is_turned_away = isinstance(error, BrokerError) and not self._has_answered
        return self.is_past_sasl and (not is_turned_away or "product" in self.client_properties)

    def answer(self) -> None:
        """Once. Even a refusal needs it, since a close can only follow an open."""
        if self._has_answered:
            return
        self._has_answered = True
        node, tuning = self._connection.node, self._tuning
        properties = {"node": node.name} | server_properties(node)
        ours = OpenFrame(
            node.cluster_name(),
            max_frame_size=tuning.frame_max,
            channel_max=self.channel_max,
            idle_time_out=tuning.heartbeat_seconds * 500,  # Half of it, as the standard advises.
            offered_capabilities=CAPABILITIES,
            properties={Symbol(name): value for name, value in properties.items()},
        )
        self._connection.outbox.send(framed(0, ours))


def _check_limits(opened: OpenFrame) -> None:
    if opened.max_frame_size < frames.MIN_FRAME_MAX:
        raise Fault(
            faults.FRAME_SIZE_TOO_SMALL,
            f"max_frame_size ({opened.max_frame_size:d}) < "
            f"minimum maximum frame size ({frames.MIN_FRAME_MAX})",
        )
    if 0 < (opened.idle_time_out or 0) < MIN_IDLE_TIME_OUT:
        raise Fault(
            faults.NOT_ALLOWED,
            f"idle-time-out ({opened.idle_time_out:d} ms) < "
            f"minimum idle-time-out ({MIN_IDLE_TIME_OUT} ms)",
        )


def _as_table(properties: dict[object, object]) -> Table:
    """Of what a client says of itself, the plain values."""
    table = Table()
    for name, value in properties.items():
        if not isinstance(name, str) or len(name.encode("utf-8", "replace")) > 255:
            continue
        if isinstance(value, str):
            table.set(str(name), str(value))
        elif isinstance(value, bool):
            table.set(str(name), value)
        elif isinstance(value, int) and abs(value) < 2**63:
            table.set(str(name), int(value))
    return table
