"""One Redis client's socket."""

import logging
from asyncio import AbstractEventLoop, BaseTransport, TimerHandle, Transport
from typing import Any, Final, cast

from leveret.core.auth.users import is_loopback
from leveret.core.base.counters import Counters
from leveret.core.base.errors import BrokerError
from leveret.core.base.message import Entry
from leveret.core.base.text import to_text
from leveret.core.clients import ConnectionView
from leveret.core.node import Node
from leveret.core.queues.queue import Queue
from leveret.net.outbox import FLOOD_BYTES, TURN_BYTES, Flusher, Outbox
from leveret.net.turns import STEPS_PER_LOOK, Turn
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.parser import Parser, ProtocolError
from leveret.protocols.resp.replies import encode, error
from leveret.protocols.resp.table import CommandTable

BEFORE_LOGIN_BYTES: Final = 16 * 1024
# A waiting client is still read from, so that its hanging up is noticed, but only this far.
READ_AHEAD_BYTES: Final = 1024 * 1024
CLOSE_SECONDS: Final = 30

log: Final = logging.getLogger("leveret")


class RespConnection(RespClient):
    """An asyncio protocol. It does not inherit from one, since a compiled class cannot."""

    def __init__(
        self,
        node: Node,
        loop: AbstractEventLoop,
        flusher: Flusher,
        commands: CommandTable,
        vhost_name: str,
    ) -> None:
        super().__init__(node, commands, vhost_name)
        self._loop = loop
        self._flusher = flusher
        self._parser = Parser(BEFORE_LOGIN_BYTES, BEFORE_LOGIN_BYTES)
        self._connected_at = node.clock.now()
        self._max_request = node.tuning.max_uncommitted()
        self._received = 0
        self._held_batch = 0
        self._closing = False
        self.yielded = False
        self._turn = Turn()
        self._throttled = False
        self._paused = False
        self._deadline: TimerHandle | None = None

    def connection_made(self, transport: BaseTransport) -> None:
        self.transport = cast("Transport", transport)
        self.transport.set_write_buffer_limits(TURN_BYTES)
        self._outbox = Outbox(self.transport, self._flusher)
        self._peer: Any = (transport.get_extra_info("peername") or ("0.0.0.0", 0))[:2]
        self._local: Any = (transport.get_extra_info("sockname") or ("0.0.0.0", 0))[:2]
        node = self.node
        node.clients[self] = None
        node.churn["redis_clients"] += 1
        self.id = node.churn["redis_clients"]
        if len(node.clients) > node.tuning.connection_max:
            self.answer(error("max number of clients reached"))
            self.hang_up()
            return
        self.log_in_as_guest()
        if self.session is None:
            self._deadline = self._loop.call_later(
                node.tuning.handshake_timeout / 1000, self._expect_login
            )

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if not self._closing:
            self._parser.feed(data)
            self._serve()

    def eof_received(self) -> bool:
        self.hang_up()
        return True

    def pause_writing(self) -> None:
        self._outbox.set_socket_full(True)

    def resume_writing(self) -> None:
        self._outbox.set_socket_full(False)

    def connection_lost(self, failure: Exception | None) -> None:
        self._release()
        self.node.clients.pop(self, None)

    def _serve(self) -> None:
        parser, tuning, steps = self._parser, self.node.tuning, 0
        self.yielded = False
        self._flusher.begin_read()
        try:
            while self.blocked is None and not self._closing and not self._must_wait():
                if self.session is not None:
                    parser.max_string = tuning.max_message_size
                    parser.max_request = self._max_request
                words = parser.next_request()
                if words is None:
                    break
                self.execute(words)
                steps += 1
                if steps % STEPS_PER_LOOK == 0 and self._turn.is_over(steps):
                    self.yielded = self._throttled = True
                    self._loop.call_soon(self._unthrottle)
        except ProtocolError as failure:
            log.warning("%s: closing: %r", self.name(), str(failure))
            self.answer(error(f"Protocol error: {failure}"))
            self.hang_up()
        except Exception:
            log.exception("%s: internal error", self.name())
            self.answer(error("internal error; see the broker's log"))
            self.hang_up()
        pause = self._throttled or (self.blocked is not None and parser.unread() > READ_AHEAD_BYTES)
        if pause != self._paused and not self.transport.is_closing():
            self._paused = pause
            (self.transport.pause_reading if pause else self.transport.resume_reading)()
        self._flusher.end_read()

    def _must_wait(self) -> bool:
        """For the client to read its replies, or for the store to catch up."""
        if not self._throttled:
            if self._outbox.is_flooded():
                self._throttled = True
                self._outbox.on_room.append(self._unthrottle)
            elif self.session is not None and self.session.vhost.journal.is_behind():
                self._throttled = True
                self.session.vhost.journal.after_commit(self._unthrottle)
        return self._throttled

    def _unthrottle(self) -> None:
        self._throttled = False
        self.resume()

    def resume(self) -> None:
        if self._paused or self._parser.unread():
            self._loop.call_soon(self._serve)

    def answer(self, reply: object) -> None:
        self._outbox.send(encode(reply, self.resp3))

    def push(self, data: bytes) -> None:
        if self._outbox.is_flooded():
            log.warning("%s: dropping a subscriber with %d bytes unread", self.name(), FLOOD_BYTES)
            self.abort()
        else:
            self._outbox.send(data)

    def await_store(self) -> None:
        if self.session is not None:
            journal = self.session.vhost.journal
            if journal.holds_replies() and self._held_batch != journal.batch_number:
                self._held_batch = journal.batch_number
                self._outbox.hold_until_stored(journal)

    def hang_up(self) -> None:
        if not self._closing:
            self._release()
            self._outbox.close()
            self._deadline = self._loop.call_later(CLOSE_SECONDS, self.transport.abort)

    def drop_held_replies(self) -> None:
        self._outbox.drop_held()

    def abort(self) -> None:
        self._release()
        self.transport.abort()

    def _expect_login(self) -> None:
        if self.session is None:
            self.abort()

    def _release(self) -> None:
        self._closing = True
        if self._deadline is not None:
            self._deadline.cancel()
        self.reset()

    # As the node sees it.

    def is_local(self) -> bool:
        return is_loopback(self._peer[0])

    def is_reading(self) -> bool:
        return not (self._paused or self._closing)

    def name(self) -> str:
        return "{}:{} -> {}:{}".format(*self._peer, *self._local)

    def describe(self) -> dict[str, object]:
        """The fields of CLIENT LIST."""
        session, transaction = self.logged_in(), self.transaction
        counts = [kind.count_of(self) for kind in self.kinds_of_subscription()]
        flags = (
            "b" * (self.blocked is not None)
            + "P" * (self.subscriptions > 0)
            + "x" * (transaction is not None)
        )
        return {
            "id": self.id,
            "addr": "{}:{}".format(*self._peer),
            "laddr": "{}:{}".format(*self._local),
            "name": to_text(self.client_name),
            "age": (self.node.clock.now() - self._connected_at) // 1000,
            "flags": flags or "N",
            "db": self.database_number,
            "sub": counts[0],
            "psub": counts[1],
            "ssub": counts[2],
            "multi": -1 if transaction is None else len(transaction.commands),
            "qbuf": self._parser.unread(),
            "omem": self._outbox.size + self.transport.get_write_buffer_size(),
            "cmd": self.last_command or "NULL",
            "user": session.user,
            "resp": 3 if self.resp3 else 2,
            "lib-name": to_text(self.library.get("lib-name", b"")),
            "lib-ver": to_text(self.library.get("lib-ver", b"")),
        }

    def view(self) -> ConnectionView:
        session, fields = self.logged_in(), self.describe()
        details = {
            "client_properties": {"product": fields["lib-name"], "version": fields["lib-ver"]},
            "connected_at": self._connected_at,
            "host": self._local[0],
            "port": self._local[1],
            "peer_host": self._peer[0],
            "peer_port": self._peer[1],
            "protocol": f"RESP{fields['resp']}",
            "ssl": False,
            "state": "running",
            "subscriptions": self.subscriptions,
            "user_provided_name": fields["name"],
        }
        return ConnectionView(
            self.name(),
            session.user or "",
            session.vhost.name,
            self._received,
            self._outbox.bytes_sent,
            [],
            details,
        )

    def disconnect(self, reason: BrokerError) -> None:
        self.hang_up()

    def access_changed(self) -> None:
        """Permissions are checked for each command, and again when a waiting one is served."""

    def traffic(self) -> list[Counters]:
        return []

    def unacked(self) -> list[tuple[Queue, Entry]]:
        return []

    def redeliver(self, queue: Queue | None) -> int:
        return 0

    def alarms_changed(self) -> None:
        """Each command looks for itself."""
