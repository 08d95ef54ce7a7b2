"""One Redis client's socket."""

import logging
from typing import Final

from leveret.core.auth.identity import Identity
from leveret.core.base.text import to_text
from leveret.core.clients import ConnectionView
from leveret.core.keys.pause import LONG_SCRIPT
from leveret.core.node import Node
from leveret.net.keepalive import keep_alive
from leveret.net.pacing import FIRST_LOOK
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.habits import Habits
from leveret.protocols.resp.logins import log_in_as_guest
from leveret.protocols.resp.parser import Parser, ProtocolError
from leveret.protocols.resp.replies import NOTHING, Notice, ReplyError, encode, error
from leveret.protocols.resp.running import execute
from leveret.protocols.resp.table import RUNS_TRANSACTION, WHILE_BUSY, CommandTable
from leveret.protocols.site import Site

BEFORE_LOGIN_BYTES: Final = 16 * 1024
# A waiting client is still read from, so that its hanging up is noticed, but only this far.
READ_AHEAD_BYTES: Final = 1024 * 1024

log: Final = logging.getLogger("leveret.connection")


class RespConnection(RespClient):
    def __init__(self, site: Site, commands: CommandTable[RespClient]) -> None:
        super().__init__(site, commands)
        self._parser = Parser(BEFORE_LOGIN_BYTES, BEFORE_LOGIN_BYTES)
        self._heard_at = self.connected_at
        self._postponed: list[bytes] | None = None  # A request that waits for a pause to end.
        self.requests = 0

    def begin(self) -> None:
        keep_alive(self.transport)
        self.open_outlet()
        self.node.churn["redis_clients"] += 1
        self.id = self.node.churn["redis_clients"]
        log_in_as_guest(self)

    def connection_lost(self, error: Exception | None) -> None:
        if self in self.node.clients:
            churn = self.node.churn
            churn["redis_requests"] += self.requests
            churn["redis_input"] += self.bytes_received
            churn["redis_output"] += self.outbox.bytes_sent
        super().connection_lost(error)

    def turn_away(self) -> None:
        self.node.churn["redis_turned_away"] += 1
        self.outbox.send(encode(error("max number of clients reached"), False))
        self.hang_up()

    def eof_received(self) -> bool:
        self.take_last_turn()
        self.hang_up()
        return self.transport.get_extra_info("ssl_object") is None  # TLS cannot stay half open.

    def take(self, data: bytes) -> None:
        if data:
            self._heard_at = self.node.clock.latest
            self._parser.feed(data)
        try:
            self._serve()
        except ProtocolError as failure:
            self.warn(f"closing the connection: {str(failure)!r}")
            self.answer(error(f"Protocol error: {failure}"))
            self.hang_up()
        except Exception:
            self.fail()
        if self.is_waiting() and self._parser.unread() > READ_AHEAD_BYTES:
            self.paused = True

    def answer(self, reply: object) -> None:
        habits = self.habits
        if habits.wants_replies and not habits.skips_a_reply:
            super().answer(reply)
        elif reply is not NOTHING:
            habits.skips_a_reply = False
            if isinstance(reply, Notice):
                super().answer(reply)

    def log_in(self, identity: Identity) -> None:
        super().log_in(identity)
        self._parser.max_string = self.node.tuning.max_message_size
        self._parser.max_request = self.max_request

    def wind_up(self) -> None:
        if self.session is not None:
            self.session.vhost.keyspace.pause.waiters.pop(self, None)
        self.habits, self._postponed = Habits(), None
        super().wind_up()

    def is_waiting(self) -> bool:
        return self.blocked is not None or self._postponed is not None

    def fail(self) -> None:
        log.exception("%s: internal error", self.name)
        self.answer(error("internal error; see the broker's log"))
        self.hang_up()

    def _serve(self) -> None:
        parser, steps = self._parser, 0
        next_look = FIRST_LOOK
        while self.blocked is None and not (self.paused or self.closing):
            if self.errand is not None or self._must_wait():
                self.paused = True
                return
            words, self._postponed = self._postponed, None
            if words is None:
                words = parser.next_request()
            if words is None or self._postpones(words):
                return
            execute(self, words)
            self.requests += 1
            steps += 1
            if steps == next_look:
                next_look = self.look_at_turn(steps)

    def _postpones(self, words: list[bytes]) -> bool:
        if self.session is None:
            return False
        pause = self.session.vhost.keyspace.pause
        is_paused = pause.is_on and (pause.is_for_reads or self._may_write(words))
        if is_paused or (pause.script == LONG_SCRIPT and self._waits_for_script(words)):
            self._postponed, pause.waiters[self] = words, self.go_on
            return True
        return False

    def _waits_for_script(self, words: list[bytes]) -> bool:
        try:
            return not self.commands.find(words).flags & WHILE_BUSY
        except ReplyError:
            return False

    def _may_write(self, words: list[bytes]) -> bool:
        try:
            commands = [self.commands.find(words)]
        except ReplyError:
            return False
        if commands[0].flags & RUNS_TRANSACTION and self.transaction is not None:
            commands = [command for command, _ in self.transaction.commands]
        return any(each.may_write() for each in commands)

    def _must_wait(self) -> bool:
        """Only one that adds waits for the store, so that a full one can still be drained."""
        if self.has_added and self.session is not None:
            if not self.node.alarms and self.must_wait_for_store(self.session.vhost.journal):
                return True
            self.has_added = False
        return self.must_wait_for_client()

    def go_on(self) -> None:
        if self.paused or self._postponed or self._parser.unread():
            self.paused = True
            self.resume()

    def describe(self) -> dict[str, object]:
        """The fields of CLIENT LIST."""
        transaction, now = self.transaction, self.node.clock.now()
        counts = [kind.count_of(self) for kind in self.kinds_of_subscription()]
        flags = {
            "P": self.subscriptions > 0,
            "x": transaction is not None,
            "b": self.is_waiting(),
            "d": self.watch.broken,
            "e": self.habits.no_evict,
            "T": self.habits.no_touch,
        }
        unsent = self.transport.get_write_buffer_size()
        input_size, output_size = (
            self._parser.unread(),
            self.outbox.size + self.outbox.held + unsent,
        )
        postponed_size = sum([len(word) for word in self._postponed or []])
        queued_size = 0 if transaction is None else transaction.size
        return {
            "id": self.id,
            "addr": _address(*self.peer),
            "laddr": _address(*self.local),
            "fd": self._descriptor(),
            "name": to_text(self.client_name),
            "age": (now - self.connected_at) // 1000,
            "idle": (now - self._heard_at) // 1000,
            "flags": "".join([letter for letter, is_set in flags.items() if is_set]) or "N",
            "db": self.database_number,
            "sub": counts[0],
            "psub": counts[1],
            "ssub": counts[2],
            "multi": -1 if transaction is None else len(transaction.commands),
            "watch": len(self.watched),
            "qbuf": input_size,
            "qbuf-free": 0,
            "argv-mem": postponed_size,
            "multi-mem": queued_size,
            "obl": 0,
            "oll": len(self.outbox.parts),
            "omem": output_size,
            "tot-mem": input_size + postponed_size + queued_size + output_size,
            "events": "r" * (not self.paused) + "w" * (unsent > 0),
            "cmd": self.command.name,
            "user": self.logged_in().user,
            "redir": -1,
            "resp": 3 if self.resp3 else 2,
            "lib-name": to_text(self.library.get("lib-name", b"")),
            "lib-ver": to_text(self.library.get("lib-ver", b"")),
            "tot-net-in": self.bytes_received,
            "tot-net-out": self.outbox.bytes_sent,
            "tot-cmds": self.requests,
        }

    def _descriptor(self) -> int:
        socket = self.transport.get_extra_info("socket")
        return -1 if socket is None else int(socket.fileno())

    def view(self) -> ConnectionView:
        session, fields = self.logged_in(), self.describe()
        details = self.socket_details() | {
            "client_properties": {"product": fields["lib-name"], "version": fields["lib-ver"]},
            "protocol": f"RESP{fields['resp']}",
            "state": "running",
            "subscriptions": self.subscriptions,
            "user_provided_name": fields["name"],
        }
        return ConnectionView(
            self.name,
            session.user or "",
            session.vhost.name,
            self.bytes_received,
            self.outbox.bytes_sent,
            [],
            details,
        )


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def connections(node: Node) -> list[RespConnection]:
    return [each for each in node.clients if isinstance(each, RespConnection)]
