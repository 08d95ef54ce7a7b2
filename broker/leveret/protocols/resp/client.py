"""One client as its commands see it: its replies, its waits, its user, keys and channels."""

from collections.abc import Callable
from functools import partial
from typing import Final, TypeVar

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.actor import Actor
from leveret.core.base.errors import BrokerError
from leveret.core.base.text import to_text
from leveret.core.keys.database import Database, Key, Watch
from leveret.core.keys.groups import Group, Member
from leveret.core.keys.notifications import MISSED
from leveret.core.keys.pubsub import Post, Subscriber, Subscriptions
from leveret.core.keys.streams import Stream
from leveret.core.log.pages import Cold, Reading
from leveret.core.session import Session
from leveret.net.connection import Connection
from leveret.net.outbox import FLOOD_BYTES, TURN_BYTES
from leveret.net.outlet import Outlet
from leveret.protocols.resp import table
from leveret.protocols.resp.blocking import Attempt, Blocked
from leveret.protocols.resp.errand import Errand
from leveret.protocols.resp.habits import Habits
from leveret.protocols.resp.names import BRIDGE_PREFIX, require_channel
from leveret.protocols.resp.replies import (
    NOTHING,
    NULL_ARRAY,
    ReplyError,
    as_reply,
    encode,
    encode_into,
    encode_push,
    error,
    is_compound,
    shown,
    wrong_type,
)
from leveret.protocols.resp.screening import Screening
from leveret.protocols.resp.table import Command, CommandTable
from leveret.protocols.site import Site

MAX_NAME: Final = 64 * 1024
MAX_REPLY: Final = 512 * 1024 * 1024
# A large reply in parts of this size is written from where it lies.
LARGE_PART_BYTES: Final = 4096
MAX_MEMBERS_REMEMBERED: Final = 100
REPLY_ITEM_OVERHEAD: Final = 32

K = TypeVar("K", bound=Key)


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
        self.command: Command[RespClient] = table.NO_COMMAND  # It is running, or ran last.
        self.transaction: QueuedCommands | None = None
        self.executing = False
        self.watch = Watch()
        self.watched: dict[tuple[Database, bytes], None] = {}
        self.blocked: Blocked | None = None
        self.errand: Errand | None = None
        self.reading = Reading()
        self.half_done: QueuedCommands | None = None
        self.rest_of_script: Callable[[], object] | None = None  # Of one that has had to wait.
        self.is_running = False
        self.is_leaving = False  # If so, it is hung up on after its next reply.
        self.verdicts_due = 0.0
        self.reply_size = 0
        self.script_seconds = 0.0  # Those of all the scripts of one command or transaction.
        # Whom it has read as: a stream, a group and a member. By name, since they may be deleted.
        self._members: dict[tuple[Database, bytes, bytes, bytes], None] = {}
        self._screening: Screening | None = None
        self._own_messages: bytearray | None = None  # They follow the reply to its own command.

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

    def finish_command(self, reply: object) -> None:
        self.is_running = False
        self._forget_pages()
        self.answer(reply)
        own, self._own_messages = self._own_messages, None
        if own is not None:
            self.push(bytes(own))
        if self.session is not None and self.database().stirred:
            self.database().serve_waiters()
        if self.is_leaving:
            self.hang_up()
        elif self.deaf:
            self.release()

    def reply_is_full(self, size: int) -> bool:
        """A command that takes things away stops here, where one that only reads is refused."""
        self.reply_size += size + REPLY_ITEM_OVERHEAD
        return self.reply_size > MAX_REPLY

    def add_to_reply(self, size: int) -> None:
        if self.reply_is_full(size):
            raise error(f"the reply would be larger than {MAX_REPLY} bytes: ask for a part")

    # Waiting.

    def has_errand(self) -> bool:
        return self.errand is not None

    def is_half_done(self) -> bool:
        return self.half_done is not None or self.rest_of_script is not None

    def release(self) -> None:
        """A transaction or a script that has begun is finished first."""
        if not (self.executing or self.is_half_done()):
            super().release()

    def _forget_pages(self) -> None:
        if self.reading.fetched or self.reading.failure:
            self.reading.clear()
            self.reading = Reading()

    def block(self, names: list[bytes], timeout: int, attempt: Attempt) -> object:
        guarded = partial(self._attempt_while_blocked, attempt)
        self.blocked = Blocked(self.database(), names, timeout, guarded, self._unblock)
        return NOTHING

    def _attempt_while_blocked(self, attempt: Attempt, name: bytes) -> object:
        self.reply_size, changes = 0, self.count_changes()
        try:
            reply = attempt(name)
        except (ReplyError, BrokerError) as failure:
            reply = as_reply(failure)
        except (Cold, Undecided) as wait:
            wait.when_over(partial(self.database().stir, name))
            return None
        if self.count_changes() != changes:
            self.await_all_keys()
        self._forget_pages()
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
        """The reply may tell of it, and so waits until it is stored as it is now."""
        self.require_key(name, action)
        database = self.database()
        database.keyspace.enter(self, self.reading)
        key = database.get(name)
        if not self.outlet.awaits(database.track.latest()):
            self.outlet.wait_for(database.ticket_for(name))
        if key is None:
            self._note_missing(name, action)
        return key

    def typed(self, kind: type[K], name: bytes, action: str) -> K | None:
        key = self.key(name, action)
        if key is None or isinstance(key, kind):
            return key
        raise wrong_type()

    def _note_missing(self, name: bytes, action: str) -> None:
        check_name(name)
        if action == "read" and self.command.flags & (table.READ_ONLY | table.ALSO_READS):
            self.database().announce(MISSED, "keymiss", name)
        if name.startswith(BRIDGE_PREFIX):
            command = self.command.name.upper().replace("|", " ")
            raise error(f"{command} makes no sense on '{shown(name)}', which names an AMQP queue")

    def count_changes(self) -> int:
        """If it goes up during a command, that has to `await_all_keys`."""
        return 0 if self.session is None else self.session.vhost.keyspace.changes

    def await_all_keys(self) -> None:
        if self.session is not None:
            self.outlet.wait_for(self.session.vhost.journal.keys.latest())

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
            if not (screening.is_holding() or self.paused or self.is_running or self.errand):
                screening.session.review_verdicts()
            screening.offer(post.key, data)
        return True

    def _pass_on(self, data: bytes) -> None:
        own = self._own_messages
        if not self.is_running or (own is not None and len(own) >= FLOOD_BYTES):
            self.push(data)
        elif own is None:
            self._own_messages = bytearray(data)
        else:
            own.extend(data)


def check_name(name: bytes) -> bytes:
    if len(name) > MAX_NAME:
        raise error(f"a name may have at most {MAX_NAME} bytes")
    return name
