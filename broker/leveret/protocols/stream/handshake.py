"""From the first frame to an open session, and a later login that renews the first."""

from functools import partial

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.actor import Actor
from leveret.core.base.errors import BrokerError, FrameError
from leveret.core.base.meters import STREAM_PROTOCOL
from leveret.core.session import Session
from leveret.login import sasl
from leveret.login.backend import Credentials
from leveret.protocols.admission import is_too_far, log_in, server_properties
from leveret.protocols.stream import codec, codes
from leveret.protocols.stream.codec import CommandReader
from leveret.protocols.stream.wire import StreamWire

HEARTBEAT_FRAME = codec.frame(codes.HEARTBEAT, b"")
# Each step, and those that may follow it.
_NEXT = {
    0: (codes.PEER_PROPERTIES,),
    codes.PEER_PROPERTIES: (codes.SASL_HANDSHAKE, codes.SASL_AUTHENTICATE),
    codes.SASL_HANDSHAKE: (codes.SASL_AUTHENTICATE,),
    codes.SASL_AUTHENTICATE: (codes.TUNE, codes.OPEN),
    codes.TUNE: (codes.OPEN,),
    codes.OPEN: (codes.SASL_AUTHENTICATE,),
}


class StreamHandshake:
    def __init__(self, wire: StreamWire) -> None:
        self.client_properties: dict[str, str] = {}
        self.mechanism = ""
        self._wire = wire
        self._tuning = wire.node.tuning
        self._step = 0
        self._identity: Identity | None = None

    def label(self) -> str:
        return self.client_properties.get("connection_name", "")

    def on_command(self, key: int, fields: CommandReader) -> None:
        step = codes.TUNE if key == codes.TUNE | codes.RESPONSE else key
        if step not in _NEXT[self._step]:
            raise FrameError(f"command {key:#06x} is unknown, or out of turn")
        was_open = self._wire.session is not None
        {
            codes.PEER_PROPERTIES: self._exchange_properties,
            codes.SASL_HANDSHAKE: self._list_mechanisms,
            codes.SASL_AUTHENTICATE: self._authenticate,
            codes.TUNE: self._tune,
            codes.OPEN: self._open,
        }[step](fields)
        self._step = self._step if was_open else step

    def _answer(self, key: int, correlation: int, code: int, rest: bytes = b"") -> None:
        if self._wire.session or not self._wire.is_greeted:
            self._wire.reply(key, correlation, code, rest)

    def _exchange_properties(self, fields: CommandReader) -> None:
        correlation, self.client_properties = fields.number(4), fields.pairs()
        ours = server_properties(self._wire.node)
        self._answer(codes.PEER_PROPERTIES, correlation, codes.OK, codec.pairs(ours))

    def _list_mechanisms(self, fields: CommandReader) -> None:
        offered = codec.strings(sasl.offered(self._tuning, self._wire.transport))
        self._answer(codes.SASL_HANDSHAKE, fields.number(4), codes.OK, offered)

    def _authenticate(self, fields: CommandReader) -> None:
        wire, tuning = self._wire, self._tuning
        correlation, mechanism, response = fields.number(4), fields.text(), fields.binary()
        earlier, self.mechanism = self.mechanism, mechanism
        if wire.vouched_for and not earlier:
            self._logged_in(correlation, wire.vouched_for)
        elif earlier not in ("", mechanism):
            self._refuse(correlation, codes.MECHANISM_CHANGED, "it changed its mechanism")
        elif mechanism not in sasl.offered(tuning, wire.transport):
            reason = f"unknown authentication mechanism {mechanism!r}"
            self._refuse(correlation, codes.MECHANISM_UNSUPPORTED, reason)
        elif credentials := sasl.credentials(mechanism, response, tuning, wire.transport):
            log_in(
                wire,
                Credentials(*credentials, wire.is_local()),
                partial(self._checked, correlation, credentials[0]),
                counted_as=STREAM_PROTOCOL,
                protocol=STREAM_PROTOCOL,
                mechanism=mechanism,
                label=self.label(),
            )
        else:
            self._refuse(correlation, codes.SASL_ERROR, f"its {mechanism} response is malformed")

    def _checked(self, correlation: int, name: str, identity: Identity | None) -> None:
        wire = self._wire
        if identity is None:
            code = codes.ONLY_LOOPBACK if is_too_far(wire, name) else codes.LOGIN_REFUSED
            self._refuse(correlation, code, "")
        elif wire.session is None:
            self._logged_in(correlation, identity)
        elif wire.session.user == identity.name:
            wire.assume(identity)
            self._check_again(correlation, wire.session)
        else:
            self._refuse(correlation, codes.USER_CHANGED, "it changed its user")

    def _check_again(self, correlation: int, session: Session) -> None:
        wire = self._wire
        try:
            session.require_entry(wire.peer[0])
            wire.lose_forbidden_streams()
        except Undecided as undecided:
            wire.wait_for(undecided.when_over, partial(self._check_again, correlation, session))
        except BrokerError as error:
            self._refuse(correlation, codes.VHOST_REFUSED, str(error))
        else:
            self._answer(codes.SASL_AUTHENTICATE, correlation, codes.OK)

    def _refuse(self, correlation: int, code: int, reason: str) -> None:
        if reason:
            self._wire.warn(f"login refused: {reason}")
        self._answer(codes.SASL_AUTHENTICATE, correlation, code)
        self._wire.hang_up()

    def _logged_in(self, correlation: int, identity: Identity) -> None:
        wire, settings = self._wire, self._wire.site.config.streams
        self._identity, wire.stranger = identity, Actor(identity.name, wire.name, self.label())
        self._answer(codes.SASL_AUTHENTICATE, correlation, codes.OK)
        if not wire.is_greeted:
            offer = codec.number(settings.frame_max, 4) + codec.number(settings.heartbeat, 4)
            wire.outlet.send(codec.frame(codes.TUNE, offer))

    def _tune(self, fields: CommandReader) -> None:
        self._wire.frame_max, heartbeat = fields.number(4), fields.number(4)
        if heartbeat:
            self._wire.start_heartbeats(heartbeat, HEARTBEAT_FRAME)

    def _open(self, fields: CommandReader) -> None:
        wire, correlation, vhost = self._wire, fields.number(4), fields.text()
        assert self._identity
        try:
            if wire.leaves_for(vhost, self._identity):
                return
            wire.open_session(self._identity, vhost, self.label())
        except BrokerError as error:
            wire.reply(codes.OPEN, correlation, codes.VHOST_REFUSED)
            wire.fail(error)
            return
        host, port = advertised(wire)
        address = {"advertised_host": host, "advertised_port": str(port)}
        wire.reply(codes.OPEN, correlation, codes.OK, codec.pairs(address))


def advertised(wire: StreamWire) -> tuple[str, int]:
    """Unless one is configured, where the client has connected, even through a relay."""
    settings, is_tls = wire.site.config.streams, wire.socket_details()["ssl"]
    host = (settings.advertised_tls_host if is_tls else "") or settings.advertised_host
    port = settings.advertised_tls_port if is_tls else settings.advertised_port
    reached_host, reached_port = wire.local
    if host:
        own_port = wire.node.vitals.ports.get("stream/ssl" if is_tls else "stream")
        return host, port or own_port or reached_port
    if reached_host in ("127.0.0.1", "::1"):  # Clients and certificates know these by name.
        reached_host = "localhost"
    return reached_host, port or reached_port
