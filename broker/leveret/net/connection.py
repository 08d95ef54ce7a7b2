"""What every client's socket needs: its session, deadlines, limits, the log and closing."""

import logging
from asyncio import BaseTransport, TimerHandle, Transport
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Final, cast

from leveret.core.auth.identity import NOBODY, Identity, without_token
from leveret.core.auth.users import is_loopback
from leveret.core.base.actor import Actor
from leveret.core.base.clock import Timer
from leveret.core.base.counters import Counters, SocketCounts
from leveret.core.base.errors import BrokerError
from leveret.core.base.message import NEVER
from leveret.core.base.summed import SummedLog
from leveret.core.base.table import Table
from leveret.core.clients import ConnectionView
from leveret.core.events import traffic
from leveret.core.events.logbook import note
from leveret.core.node import Node
from leveret.core.session import Session
from leveret.net.certificates import describe_tls
from leveret.net.heartbeat import Heartbeat
from leveret.net.outbox import Flusher
from leveret.net.pacing import Pacer
from leveret.net.stall import StallWatch

# A client that is hung up on has this long to read what is left.
LINGER_SECONDS: Final = 30
MAX_PLACES_NAMED: Final = 5

log: Final = logging.getLogger("leveret.connection")


@lru_cache(maxsize=64)
def _shared(address: tuple[Any, ...]) -> tuple[Any, ...]:
    """One object for all the clients of a listener."""
    return address


class Connection(Pacer):
    """An asyncio protocol. It does not inherit from one, since a compiled class cannot."""

    def __init__(self, node: Node, flusher: Flusher) -> None:
        super().__init__(node, flusher)
        self.session: Session | None = None
        self.name = ""
        self.listener = ""  # The name of the one that it reached, on whichever node.
        self.stranger = Actor("", "")  # What is known of it before it has a session.
        self.logbook = node.events.logbook
        self.connected_at = node.clock.now()
        self.meter_id = node.meters.new_id()
        self.bytes_received = 0
        self.reads = 0
        self.heartbeat: Heartbeat | None = None
        # If so, a client that does not read is dropped, even if its heartbeats still arrive.
        self.watches_stalls = False
        # In a cluster: who decides where a vhost is served, and whom another node has logged in.
        self.is_served_here: Callable[[str, Identity], bool] | None = None
        self.vouched_for: Identity | None = None
        self.is_greeted = False  # If so, that node has sent our half of the handshake.
        # Only if it is not the socket's own protocol.
        self.on_hand_over: Callable[[Any], None] | None = None
        # Given a protocol header, makes the connection of another front end, if it is theirs.
        self.successor_for: Callable[[bytes], Connection | None] | None = None
        self._deadline: TimerHandle | None = None
        self._expiry: Timer | None = None
        self._stall_watch: StallWatch | None = None
        self._heard_bytes = 0

    # What a protocol adds.

    def begin(self) -> None:
        """The socket is open."""

    def turn_away(self) -> None:
        """There are too many connections."""
        self.abort()

    def wind_up(self) -> None:
        """Called once, just before the session ends."""

    def disconnect(self, error: BrokerError) -> None:
        self.hang_up()

    def on_expiry(self) -> None:
        """Of its token. If it stays, it is refused whatever needs a permission."""

    def alarms_changed(self) -> None:
        self.resume()

    def traffic(self) -> list[Counters]:
        return []

    def view(self) -> ConnectionView:
        raise NotImplementedError

    def client_properties(self) -> Table:
        return Table()

    def count_unacked(self) -> dict[str, int]:
        """By where they are, as in "queue 'jobs'"."""
        return {}

    # The socket.

    def connection_made(self, transport: BaseTransport) -> None:
        self.attach(cast("Transport", transport))
        self.peer: Any = (transport.get_extra_info("peername") or ("0.0.0.0", 0))[:2]
        self.local: Any = _shared(tuple(transport.get_extra_info("sockname") or ("0.0.0.0", 0))[:2])
        self.name = "{}:{} -> {}:{}".format(*self.peer, *self.local)
        self.stranger = Actor("", self.name)
        node = self.node
        node.clients[self] = None
        self.set_deadline(node.tuning.handshake_timeout / 1000)
        if len(node.clients) > node.tuning.connection_max:
            self.warn("refused, since connection_max is reached")
            self.turn_away()
        else:
            self.begin()

    def data_received(self, data: bytes | bytearray) -> None:
        self.bytes_received += len(data)
        self.reads += 1
        if self.session is not None and self.session.is_judged_outside and not self.paused:
            self.session.review_verdicts()
        self.read(bytes(data))  # Windows's loop gives a bytearray. Bytes are not copied.

    def eof_received(self) -> bool:
        self.take_last_turn()
        return False

    def take_last_turn(self) -> None:
        if self.session is not None:
            super().take_last_turn()

    def pause_writing(self) -> None:
        self.outbox.set_socket_full(True)
        if self.watches_stalls:
            seconds = self.node.tuning.send_timeout / 1000
            self._stall_watch = StallWatch(self.loop, self.outbox, seconds, self._on_stall)

    def resume_writing(self) -> None:
        self._stop_watching()
        self.node.clock.now()
        self.outbox.set_socket_full(False)

    def _stop_watching(self) -> None:
        if self._stall_watch is not None:
            self._stall_watch.stop()
            self._stall_watch = None

    def _on_stall(self) -> None:
        self.warn("dropped, since it read nothing within the send timeout")
        self.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self.take_last_turn()
        self._stop_watching()
        self.deaf = True
        self.release()
        self.set_deadline(None)
        if self in self.node.clients:
            del self.node.clients[self]
            self.add_socket_counts(self.node.meters.closed_sockets)

    def add_socket_counts(self, counts: SocketCounts) -> None:
        counts.reads += self.reads
        counts.writes += self.outbox.writes
        counts.bytes_received += self.bytes_received
        counts.bytes_sent += self.outbox.bytes_sent

    def is_local(self) -> bool:
        return is_loopback(self.peer[0])

    def socket_details(self) -> dict[str, Any]:
        """Under the names of the management API."""
        return {
            "connected_at": self.connected_at,
            "host": self.local[0],
            "port": self.local[1],
            "peer_host": self.peer[0],
            "peer_port": self.peer[1],
            "ssl": self.transport.get_extra_info("cipher") is not None,
        }

    def tls_details(self) -> dict[str, Any]:
        return describe_tls(self.transport)

    # The log.

    def write_log(self, summed: SummedLog, level: int, text: str, gist: str) -> None:
        session = self.session
        if session is None:
            note(summed, level, self.stranger, f": {text}", gist)
        else:
            where = f" in vhost {session.vhost.name!r}"
            note(summed, level, session.actor, f"{where}: {text}", f"{where}: {gist}")

    def warn(self, text: str) -> None:
        self.write_log(self.logbook.connections, logging.WARNING, text, text)

    def warn_of_unacked(self, what: str, counts: dict[str, int]) -> None:
        """`what` has ended: the connection, or one of its channels."""
        if counts:
            places = sorted(counts)
            named = [f"{counts[place]} of {place}" for place in places[:MAX_PLACES_NAMED]]
            more = len(places) - MAX_PLACES_NAMED
            text = f"{what} ended holding unacked messages: {', '.join(named)}"
            text += f", and some of {more} more" if more > 0 else ""
            self.write_log(self.logbook.unacked, logging.WARNING, text, ", ".join(places))

    def announce_login(
        self, name: str, protocol: str, mechanism: str, identity: Identity | None
    ) -> None:
        if self.node.events.is_heard():
            details = self.socket_details() | {"protocol": protocol, "auth_mechanism": mechanism}
            actor = Actor(without_token(name) if identity is None else identity.name, self.name)
            traffic.login_tried(self.node.events, actor, details, identity is not None)

    # Its session.

    def load_on_store(self) -> int:
        """What is in memory counts too, since it makes other messages give way."""
        unwritten = 0 if self.session is None else self.session.vhost.journal.unwritten
        return unwritten + self.node.budget.used

    def open_session(
        self, identity: Identity, vhost_name: str, label: str, client_id: str | None = None
    ) -> None:
        """`label` is what the client calls itself. Raises NotAllowed, leaving it as it was."""
        actor = Actor(identity.name, self.name, label)
        session = self.node.open_session(
            None if identity is NOBODY else identity, vhost_name, actor, self.peer[0], client_id
        )
        earlier, self.session = self.session, session
        if earlier is not None:
            self.node.close_session(earlier)
        else:
            self.node.churn["connection_created"] += 1
            if self.node.events.is_heard():
                details, properties = self.view().details, self.client_properties()
                traffic.connection_created(self.node.events, actor, vhost_name, details, properties)
        self.set_deadline(None)
        self._expire_at(identity.expires)
        log.debug("%s: user %r opened vhost %r", self.name, identity.name, vhost_name)

    def assume(self, identity: Identity) -> None:
        """Its user has shown a new secret."""
        assert self.session is not None
        self.session.assume(identity)
        self._expire_at(identity.expires)

    def _expire_at(self, time: int) -> None:
        if self._expiry is not None:
            self._expiry.cancel()
            self._expiry = None
        if time != NEVER:
            self._expiry = Timer(self.node.clock, self.on_expiry)
            self._expiry.fire_by(time)

    def end_session(self) -> None:
        self._expire_at(NEVER)
        if self.session is not None:
            actor = self.session.actor
            self.node.close_session(self.session)
            self.session = None
            if self.node.events.is_heard():
                traffic.connection_closed(self.node.events, actor, self.client_properties())
            self.node.churn["connection_closed"] += 1
            log.debug("%s: closed", self.name)

    def start_heartbeats(self, seconds: int, beat: bytes) -> None:
        self.heartbeat = Heartbeat(
            self.loop,
            self.outbox,
            seconds,
            beat,
            self._was_heard,
            partial(self.on_silence, seconds),
        )

    def _was_heard(self) -> bool:
        before, self._heard_bytes = self._heard_bytes, self.bytes_received
        return before != self.bytes_received or self.paused

    def on_silence(self, seconds: int) -> None:
        self.warn(f"missed heartbeats, timeout {seconds}s")
        self.abort()

    # Closing.

    def set_deadline(self, seconds: float | None) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = None
        if seconds is not None:
            due = self.node.clock.running() + int(seconds * 1000)
            self._deadline = self.loop.call_later(seconds, self._check_deadline, due)

    def _check_deadline(self, due: int) -> None:
        """Time in which the broker did not run is not the client's."""
        left = due - self.node.clock.running()
        if left > 0:
            self._deadline = self.loop.call_later(left / 1000, self._check_deadline, due)
        else:
            self.abort()

    def release(self) -> None:
        """Give back all that it holds. The socket stays open."""
        if not self.closing:
            self.closing = True
            self.cancel_wait()
            if self.heartbeat is not None:
                self.heartbeat.stop()
            self.warn_of_unacked("the connection", self.count_unacked())
            self.wind_up()
            self.end_session()
            self._flusher.notify()

    def hang_up(self) -> None:
        self.deaf = True
        self.release()
        self.outbox.close()
        self.set_deadline(LINGER_SECONDS)

    def abort(self) -> None:
        self.deaf = True
        self.release()
        self.transport.abort()

    def hand_over(self, header: bytes, received: bytes) -> bool:
        """Leave the client, and all that it has sent, to the front end that its header asks for."""
        successor = None if self.successor_for is None else self.successor_for(header)
        if successor is None:
            return False
        successor.is_served_here, successor.vouched_for = self.is_served_here, self.vouched_for
        successor.is_greeted = self.is_greeted
        self.bytes_received = self.reads = 0
        self.step_aside()
        (self.on_hand_over or self.transport.set_protocol)(cast("Any", successor))
        successor.connection_made(self.transport)
        successor.data_received(received)
        return True

    def step_aside(self) -> None:
        """Leave the socket, as it is, to whoever relays the client."""
        self.connection_lost(None)
