"""From CONNECT to an open session: the version, the login, the vhost and heart-beats."""

from functools import partial

from leveret.core.auth.identity import Identity, without_token
from leveret.core.base.actor import Actor
from leveret.core.base.errors import NotAllowed, TooManyConnections
from leveret.core.base.text import to_bytes, to_text, unique_name
from leveret.login import sasl
from leveret.login.backend import Credentials
from leveret.protocols.admission import log_in
from leveret.protocols.stomp import frames
from leveret.protocols.stomp.faults import Complaint, Dismissal, shown
from leveret.protocols.stomp.frames import Head
from leveret.protocols.stomp.wire import VERSIONS, StompWire
from leveret.version import RABBITMQ_VERSION

_MAX_BEAT_DIGITS = 10


class StompHandshake:
    def __init__(self, wire: StompWire) -> None:
        self.login = ""
        self.login_source = ""  # By RabbitMQ's names: config, ssl or stomp_headers.
        self._wire = wire
        self._headers: dict[bytes, bytes] = {}
        self._is_implicit = False
        self._seconds = 0, 0  # Between our heart-beats, and between the client's.

    def protocol(self) -> str:
        return f"{'Web ' if self._wire.is_web() else ''}STOMP {self._wire.version.decode()}"

    def on_frame(self, head: Head) -> bool:
        """Returns False if the frame is to be offered again, once the session is open."""
        wire = self._wire
        if head.is_connect():
            self._connect(head.headers)
        elif wire.settings.implicit_connect:
            self._is_implicit = True
            self._connect({})
            return False
        elif not wire.is_greeted:  # Otherwise the node that relays it has said so.
            # WebSocket takes any answer for a login, and then lifts its limit for strangers.
            kind = Dismissal if wire.is_web() else Complaint
            raise kind("Illegal command", "You must log in using CONNECT first")
        return True

    def _connect(self, headers: dict[bytes, bytes]) -> None:
        wire = self._wire
        wire.version = _agree_on_version(headers.get(b"accept-version", b"1.0"))
        if wire.version == b"1.0":
            wire.splitter.read_loosely()
            headers = {name: value.lstrip(b" ") for name, value in headers.items()}
        self._seconds = _agree_on_beats(headers.get(b"heart-beat", b"0,0"))
        self._headers = headers
        self.login_source, self.login, password = self._credentials()
        if wire.vouched_for:
            self._enter(wire.vouched_for)
        elif not self.login:
            raise Dismissal("Bad CONNECT", "Missing login or passcode header(s)")
        else:
            credentials = Credentials(self.login, password, wire.is_local(), self._vhost())
            log_in(
                wire,
                credentials,
                self._checked,
                counted_as="stomp",
                protocol=self.protocol(),
                mechanism=self.login_source,
            )

    def _vhost(self) -> str:
        host = self._headers.get(b"host")
        return self._wire.settings.default_vhost if host is None else to_text(host)

    def _credentials(self) -> tuple[str, str, str | None]:
        wire, settings, transport = self._wire, self._wire.settings, self._wire.transport
        if wire.is_web() and wire.site.config.websockets["stomp"].use_http_auth:
            default = settings.default_user, settings.default_password
            name, password = transport.get_extra_info("http_login") or default
            return "config", name, password
        login, passcode = self._headers.get(b"login"), self._headers.get(b"passcode")
        password = settings.default_password if passcode is None else to_text(passcode)
        if login is not None:
            return "stomp_headers", to_text(login), password
        certified = settings.certificate_login and sasl.certified_name(wire.node.tuning, transport)
        if certified:
            return "ssl", certified, None
        return "config", settings.default_user, password

    def _checked(self, identity: Identity | None) -> None:
        wire = self._wire
        if identity is None:
            name = shown(to_bytes(without_token(self.login)))
            wire.fail(Dismissal("Bad CONNECT", f"Access refused for user '{name}'"))
        else:
            self._enter(identity)

    def _enter(self, identity: Identity) -> None:
        self._wire.insist(partial(self._open, identity), self._wire.fail)

    def _open(self, identity: Identity) -> None:
        wire, vhost = self._wire, self._vhost()
        wire.stranger, self.login = Actor(identity.name, wire.name), identity.name
        wire.session_id = unique_name("session-").encode()
        try:
            if wire.leaves_for(vhost, identity):
                return
            wire.open_session(identity, vhost, "")
        except NotAllowed as error:
            cause = f": {error}" if isinstance(error, TooManyConnections) else ""
            detail = f"Virtual host '{shown(to_bytes(vhost))}' access denied{cause}"
            raise Dismissal("Bad CONNECT", detail) from None
        self._headers = {}
        wire.start_serving()
        self._start_beats()
        if not self._is_implicit:
            wire.outlet.send(self._connected())
        elif wire.is_web():
            wire.outlet.send(frames.BEAT)  # It lifts WebSocket's limit for strangers.

    def _start_beats(self) -> None:
        wire, (ours, theirs) = self._wire, self._seconds
        if ours:
            wire.start_beating(ours, frames.BEAT)
        if theirs:
            wire.start_heartbeats(theirs, b"")

    def _connected(self) -> bytes:
        wire = self._wire
        headers = {
            b"server": f"RabbitMQ/{RABBITMQ_VERSION}".encode(),
            b"session": wire.session_id,
            b"heart-beat": b"%d,%d" % (1000 * self._seconds[0], 1000 * self._seconds[1]),
            b"version": wire.version,
        }
        if wire.settings.hides_server:
            del headers[b"server"]
        return frames.encode(b"CONNECTED", headers)


def _agree_on_version(accepted: bytes) -> bytes:
    common = {each.strip() for each in accepted.split(b",")}.intersection(VERSIONS)
    if not common:
        supported = b",".join(VERSIONS).decode()
        raise Dismissal("Version mismatch", f"Supported versions are {supported}\n")
    return max(common)


def _agree_on_beats(offer: bytes) -> tuple[int, int]:
    """As on RabbitMQ: what the client asks for, in whole seconds."""
    numbers = [each.strip() for each in offer.split(b",")]
    if len(numbers) != 2 or not all(n.isdigit() and len(n) <= _MAX_BEAT_DIGITS for n in numbers):
        detail = f"heart-beat must be two numbers of milliseconds, not '{shown(offer)}'"
        raise Dismissal("Bad CONNECT", detail)
    theirs, ours = (max(1, int(each) // 1000) if int(each) else 0 for each in numbers)
    return ours, theirs
