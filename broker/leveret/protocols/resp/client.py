"""One client's state, and the running of its commands."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.actor import Actor
from leveret.core.base.errors import AccessRefused, BrokerError, PublishersBlocked
from leveret.core.base.text import to_text
from leveret.core.keys.database import Database, Key, Watch
from leveret.core.keys.groups import Group, Member
from leveret.core.keys.lists import List
from leveret.core.keys.notifications import MISSED
from leveret.core.keys.pause import OVERDUE_SCRIPT
from leveret.core.keys.pubsub import Post, Subscriber, Subscriptions
from leveret.core.keys.streams import Stream
from leveret.core.log.pages import Cold, Reading
from leveret.core.routing.exchange import BRIDGE
from leveret.core.session import Session
from leveret.net.connection import Connection
from leveret.net.outbox import FLOOD_BYTES, TURN_BYTES
from leveret.net.outlet import Outlet
from leveret.protocols.resp import table
from leveret.protocols.resp.blocking import Attempt, Blocked
from leveret.protocols.resp.errand import Errand
from leveret.protocols.resp.foresight import foresee
from leveret.protocols.resp.habits import Habits
from leveret.protocols.resp.names import BRIDGE_PREFIX, require_channel
from leveret.protocols.resp.replies import (
    NOTHING,
    NULL_ARRAY,
    Raw,
    ReplyError,
    encode,
    encode_into,
    encode_push,
    error,
    is_compound,
    shown,
)
from leveret.protocols.resp.screening import Screening
from leveret.protocols.resp.table import Command, CommandTable
from leveret.protocols.site import Site

MAX_NAME: Final = 64 * 1024
MAX_REPLY: Final = 512 * 1024 * 1024
# A large reply in parts of this size is written from where it lies.
LARGE_PART_BYTES: Final = 4096
# A script that needs unforeseen permissions holds up its vhost for at most this long in all.
VERDICT_SECONDS: Final = 0.25
MAX_MEMBERS_REMEMBERED: Final = 100
BUSY: Final = "BUSY Redis is busy running a script. You can only call SCRIPT KILL."
_QUEUED: Final = Raw(b"+QUEUED\r\n")
# Clients expect the first three. The others follow a line that is in the log already.
_NOT_LOGGED: Final = (
    "BUSYGROUP", "NOSCRIPT", "ERR UNKNOWN SUBCOMMAND 'MAINT_NOTIFICATIONS'",
    "EXECABORT", "WRONGPASS",
)  # fmt: skip


def wrong_type() -> ReplyError:
    return ReplyError("WRONGTYPE Operation against a key holding the wrong kind of value")


class QueuedCommands:
    def __init__(self) -> None:
        self.commands: list[tuple[Command[RespClient], list[bytes]]] = []
        self.size = 0
        self.spoilt = False
        # What it has done so far, if it has had to stop for a page.
        self.done = 0
        self.reply_size = 0
        self.replies: list[bytes] = []


class RespClient(Connection, Subscriber):
    def __init__(self, site: Site, commands: "CommandTable[RespClient]") -> None:
        super().__init__(site.node, site.flusher)
        self.logins = site.logins
        self.commands = commands
        self.vhost_name = site.config.vhost_for_redis()
        self.max_request = site.node.tuning.max_uncommitted()
        self.id = 0
        self.client_name = b""
        self.library: dict[str, bytes] = {}
        self.habits = Habits()
        self.resp3 = False
        self.database_number = 0
        self.subscriptions = 0
        self.last_command = ""
        self.transaction: QueuedCommands | None = None
        self.executing = False
        self.watch = Watch()
        self.watched: dict[tuple[Database, bytes], None] = {}
        self.blocked: Blocked | None = None
        self.errand: Errand | None = None
        self.reading = Reading()
        self.half_done: QueuedCommands | None = None
        self.rest_of_script: Callable[[], object] | None = None  # Of one that has had to wait.
        self.reply_size = 0
        self.script_seconds = 0.0  # Those of all the scripts of one command or transaction.
        # Whom it has read as: a stream, a group and a member. By name, since they may be deleted.
        self._members: dict[tuple[Database, bytes, bytes, bytes], None] = {}
        self._flags = 0  # Of the command that is running.
        self._touched: list[bytes] = []
        self._screening: Screening | None = None
        self._verdicts_due = 0.0
        self._running = False
        self._own_messages = bytearray()  # They follow the reply to the command that sent them.

    def describe(self) -> dict[str, object]:
        raise NotImplementedError

    def fail(self) -> None:
        """While handling an exception that should not have happened."""
        raise NotImplementedError

    def go_on(self) -> None:
        """With the requests that came after one that had to wait."""
        raise NotImplementedError

    # Answering.

    def open_outlet(self) -> None:
        self.outlet = Outlet(self.outbox)

    def answer(self, reply: object) -> None:
        if not is_compound(reply):
            self.outlet.send(encode(reply, self.resp3))
            return
        parts: list[bytes] = []
        encode_into(parts, reply, self.resp3)
        size = sum([len(part) for part in parts])
        if size < max(TURN_BYTES, len(parts) * LARGE_PART_BYTES):
            self.outlet.send(b"".join(parts))
            return
        for part in parts:
            self.outlet.send_view(memoryview(part))

    def push(self, data: bytes) -> None:
        if self.outbox.is_flooded():
            self.warn(f"dropping a subscriber with {FLOOD_BYTES} bytes unread")
            self.abort()
        else:
            self.outlet.send(data)

    def _await_touched(self) -> None:
        """The reply tells of these keys, so it must not get ahead of the store."""
        if self.session is not None:
            database = self.session.vhost.databases[self.database_number]
            for name in () if self.outlet.awaits(database.track.latest()) else self._touched:
                self.outlet.wait_for(database.ticket_for(name))
        self._touched.clear()

    # Running commands.

    def execute(self, words: list[bytes]) -> None:
        transaction = self.transaction
        try:
            command = self.commands.find(words)
            self._admit(command)
            if transaction is not None and not command.flags & table.NOT_QUEUED:
                self._queue(transaction, command, words)
                return
        except (ReplyError, BrokerError) as refusal:
            if transaction is not None:
                transaction.spoilt = True
            self.answer(self._refuse(words[0], refusal))
            return
        self._attempt(command, words)

    def _attempt(self, command: "Command[RespClient]", words: list[bytes]) -> None:
        self.errand = None
        if not self._is_half_done():
            self.reply_size, self.script_seconds, self._running = 0, 0.0, True
        try:
            reply = self.run(command, words)
        except Cold as cold:
            self._running = self._is_half_done()
            retry = partial(self._retry, command, words)
            self.errand = Errand(self.node.scheduler, cold, self.reading, retry)
            return
        self._running = False
        self._forget_pages()
        self.answer(reply)
        if self._own_messages:
            own, self._own_messages = self._own_messages, bytearray()
            self.push(bytes(own))
        if self.session is not None and self.database().stirred:
            self.database().serve_waiters()

    def _retry(self, command: "Command[RespClient]", words: list[bytes]) -> None:
        keyspace, was_half_done = self.logged_in().vhost.keyspace, self._is_half_done()
        try:
            self._attempt(command, words)
        except Exception:
            self.half_done = self.rest_of_script = None
            self.fail()
        if was_half_done and not self._is_half_done():
            keyspace.unlock()
        if self.deaf:
            self.release()
        elif self.errand is None:
            self.go_on()

    def _is_half_done(self) -> bool:
        return self.half_done is not None or self.rest_of_script is not None

    def _forget_pages(self) -> None:
        if self.reading.fetched or self.reading.failure:
            self.reading.clear()
            self.reading = Reading()

    def release(self) -> None:
        """A transaction or a script that has begun is finished first."""
        if not self._is_half_done():
            super().release()

    def run(self, command: "Command[RespClient]", words: list[bytes]) -> object:
        self.last_command, self._flags = command.name, command.flags
        try:
            if self.session is not None and self.session.is_judged_outside:
                self._foresee(self.session, command, words)
            if command.flags & table.ALL_KEYS:
                self.enter_keyspace()
            if self.executing and self.may_add(command):
                self._require_room_in_commit()
            reply = command.handler(self, words)
        except (ReplyError, BrokerError) as failure:
            reply = self._refuse(words[0], failure)
        except Undecided as undecided:
            raise self.wait_on(undecided) from None
        if self._touched:
            self._await_touched()
        if command.flags & table.GROWS:
            self.has_added = True
        if command.flags & table.ALL_KEYS:
            self.outlet.wait_for(self.logged_in().vhost.journal.keys.latest())
        return reply

    def _foresee(
        self, session: Session, command: "Command[RespClient]", words: list[bytes]
    ) -> None:
        if self.executing or self._is_half_done():
            return
        self._verdicts_due = 0.0
        if command.name == "exec" and self.transaction is not None:
            foresee(session, self.transaction.commands)
        elif command.name.startswith("eval") or len(command.keys.among(words)) > 2:
            foresee(session, [(command, words)])

    def wait_on(self, undecided: Undecided) -> Cold:
        """It waits as for a page."""
        if self.executing:
            self._verdicts_due = self._verdicts_due or self.loop.time() + VERDICT_SECONDS
            self.loop.call_at(self._verdicts_due, undecided.give_up)
        return Cold(undecided.when_over)

    def may_add(self, command: "Command[RespClient]") -> bool:
        """A queue that is bound to the bridge keeps what is published."""
        if command.flags & table.PUBLISHES and command.name == "publish":
            return bool(self.logged_in().vhost.exchanges[BRIDGE].bindings)
        return bool(command.flags & table.GROWS)

    def _require_room_in_commit(self) -> None:
        """A short command can add much, as COPY does, and a script can have any number of them."""
        limit = 2 * self.max_request
        if self.logged_in().vhost.journal.unwritten > limit:
            raise error(f"a script or a transaction may add at most {limit} bytes")

    def _refuse(self, name: bytes, failure: Exception) -> ReplyError:
        """Where the reply quotes arguments, the log does not: they may be secret."""
        reply = as_reply(failure)
        reason = str(reply).partition(", with args")[0].partition(" option '")[0]
        if not reason.upper().startswith(_NOT_LOGGED):
            text = f"refused {shown(name).upper()!r}: {reason!r}"
            self.write_log(self.logbook.commands, logging.WARNING, text, text)
        return reply

    def _admit(self, command: "Command[RespClient]") -> None:
        flags = command.flags
        if self.session is None and not flags & table.BEFORE_LOGIN:
            raise ReplyError("NOAUTH Authentication required.")
        if self.subscriptions and not self.resp3 and not flags & table.WHILE_SUBSCRIBED:
            raise error(
                f"Can't execute '{command.name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / "
                "PING / QUIT / RESET are allowed in this context"
            )
        if self.may_add(command):
            self.node.require_no_alarm()
        is_busy = self.session and self.session.vhost.keyspace.pause.script == OVERDUE_SCRIPT
        if is_busy and not flags & table.WHILE_BUSY:
            if command.name != "exec":
                raise ReplyError(BUSY)
            self.transaction = None
            self.unwatch()
            raise ReplyError(f"EXECABORT Transaction discarded because of: {BUSY}")

    def _queue(
        self, transaction: QueuedCommands, command: "Command[RespClient]", words: list[bytes]
    ) -> None:
        transaction.size += sum([len(word) + 64 for word in words])
        if transaction.size > self.max_request:
            raise error(f"the transaction is larger than the limit of {self.max_request} bytes")
        transaction.commands.append((command, words))
        self.answer(_QUEUED)

    def reply_is_full(self, size: int) -> bool:
        """A command that takes things away stops here, where one that only reads is refused."""
        self.reply_size += size + 32
        return self.reply_size > MAX_REPLY

    def add_to_reply(self, size: int) -> None:
        if self.reply_is_full(size):
            raise error(f"the reply would be larger than {MAX_REPLY} bytes: ask for a part")

    def block(self, names: list[bytes], timeout: int, attempt: Attempt) -> object:
        guarded = partial(self._guarded_while_blocked, attempt)
        self.blocked = Blocked(self.database(), names, timeout, guarded, self._unblock)
        return NOTHING

    def _guarded_while_blocked(self, attempt: Attempt, name: bytes) -> object:
        self.reply_size = 0
        try:
            reply = self.guarded(attempt, name)
        except (Cold, Undecided) as wait:
            wait.when_over(partial(self.database().stir, name))
            return None
        self._forget_pages()
        return reply

    def guarded(self, attempt: Callable[[Any], object], argument: object) -> object:
        try:
            reply = attempt(argument)
        except (ReplyError, BrokerError) as failure:
            reply = as_reply(failure)
        self._await_touched()
        return reply

    def _unblock(self, reply: object) -> None:
        self.blocked = None
        self.answer(NULL_ARRAY if reply is None else reply)
        self.go_on()

    # Who it is.

    def log_in(self, identity: Identity) -> None:
        """Raises NotAllowed or AccessRefused, leaving it as it was."""
        if self.subscriptions and identity.is_judged_outside:
            trial = Session(self.logged_in().vhost, identity)
            names = [name for kind in self.kinds_of_subscription() for name in kind.names_of(self)]
            trial.require_all([partial(require_channel, trial, "read", name) for name in names])
        self.open_session(identity, self.vhost_name, to_text(self.client_name))
        session = self.logged_in()
        session.vhost.serves_redis = True
        self._stop_screening()
        self._screening = Screening(session, self._pass_on) if session.is_judged_outside else None

    def _stop_screening(self) -> None:
        if self._screening is not None:
            self._screening.clear()

    def read_as(self, member: Member, stream: Stream, group: Group) -> None:
        if len(self._members) < MAX_MEMBERS_REMEMBERED:
            self._members[stream.database, stream.name, group.name, member.name] = None

    def count_unacked(self) -> dict[str, int]:
        """Unlike a queue's, they stay with their consumer until another claims them."""
        counts: dict[str, int] = {}
        for database, name, group_name, member_name in self._members:
            stream = database.keys.get(name)
            group = stream.groups.get(group_name) if isinstance(stream, Stream) else None
            member = None if group is None else group.members.get(member_name)
            if member is not None and member.pending:
                place = f"stream {shown(name)!r} for consumer {shown(member_name)!r}"
                counts[place] = counts.get(place, 0) + len(member.pending)
        return counts

    def wind_up(self) -> None:
        """Forget everything but the login."""
        if self.blocked is not None:
            self.blocked.cancel()
        if self.errand is not None:
            self.errand.cancel()
        self.unwatch()
        self._stop_screening()
        if self.session is not None:
            for kind in self.kinds_of_subscription():
                for name in kind.names_of(self):
                    kind.remove(self, name)
        self.transaction = self.blocked = self.errand = None
        self.resp3, self.client_name, self.database_number, self.subscriptions = False, b"", 0, 0

    def rename(self, name: bytes) -> None:
        self.client_name, session = name, self.logged_in()
        session.actor = Actor(session.actor.user, self.name, to_text(name))

    def logged_in(self) -> Session:
        assert self.session is not None
        return self.session

    # Keys. `action` is the permission that is needed, as for a queue of that name.

    def database(self) -> Database:
        return self.logged_in().vhost.databases[self.database_number]

    def enter_keyspace(self) -> None:
        self.logged_in().vhost.keyspace.enter(self, self.reading)

    def now(self) -> int:
        """It stands still during a script."""
        return self.logged_in().vhost.keyspace.now()

    def require_key(self, name: bytes, action: str) -> None:
        session = self.logged_in()
        if not session.may_do_anything():
            session.require(action, "key", to_text(name))

    def key(self, name: bytes, action: str) -> Key | None:
        session = self.logged_in()
        self.require_key(name, action)
        session.vhost.keyspace.enter(self, self.reading)
        self._touched.append(name)
        key = session.vhost.databases[self.database_number].get(name)
        if key is None:
            check_name(name)
            if action == "read" and self._flags & (table.READ_ONLY | table.ALSO_READS):
                self.database().announce(MISSED, "keymiss", name)
            if name.startswith(BRIDGE_PREFIX):
                command = self.last_command.upper().replace("|", " ")
                raise error(
                    f"{command} makes no sense on '{shown(name)}', which names an AMQP queue"
                )
        return key

    def list_at(self, name: bytes, action: str) -> List | None:
        key = self.key(name, action)
        if key is None or isinstance(key, List):
            return key
        raise wrong_type()

    def stream_at(self, name: bytes, action: str) -> Stream | None:
        key = self.key(name, action)
        if key is None or isinstance(key, Stream):
            return key
        raise wrong_type()

    def unwatch(self) -> None:
        for database, name in self.watched:
            del database.watches[name][self.watch]
            if not database.watches[name]:
                del database.watches[name]
        self.watched, self.watch.broken = {}, False

    # Channels.

    def kinds_of_subscription(self) -> list[Subscriptions]:
        pubsub = self.logged_in().vhost.pubsub
        return [pubsub.channels, pubsub.patterns, pubsub.shard_channels]

    def require_channel(self, action: str, channel: bytes | None) -> None:
        require_channel(self.logged_in(), action, channel)

    def receive(self, kind: bytes, pattern: bytes | None, post: Post) -> bool:
        channel, payload, screening = post.channel, post.payload, self._screening
        if self.session is None:
            return False
        try:
            if screening is None:
                self.require_channel("read", channel)
                if post.key is not None:
                    self.require_key(post.key, "read")
        except BrokerError:
            return False
        items: list[object] = (
            [kind, channel, payload] if pattern is None else [kind, pattern, channel, payload]
        )
        data = encode_push(items, self.resp3)
        if screening is None:
            self._pass_on(data)
        elif screening.is_full():
            self.warn("dropping a subscriber whose back end has fallen behind")
            self.abort()
        else:
            if not (screening.is_holding() or self.paused or self._running or self.errand):
                screening.session.review_verdicts()
            screening.offer(post.key, data)
        return True

    def _pass_on(self, data: bytes) -> None:
        if self._running and len(self._own_messages) < FLOOD_BYTES:
            self._own_messages += data
        else:
            self.push(data)


def check_name(name: bytes) -> bytes:
    if len(name) > MAX_NAME:
        raise error(f"a name may have at most {MAX_NAME} bytes")
    return name


def as_reply(failure: Exception) -> ReplyError:
    if isinstance(failure, ReplyError):
        return failure
    if isinstance(failure, PublishersBlocked):
        return ReplyError(f"OOM command not allowed while the broker is blocked: {failure}")
    return ReplyError(f"{'NOPERM' if isinstance(failure, AccessRefused) else 'ERR'} {failure}")
