"""One client's state, and the running of its commands. It knows no socket."""

from typing import Final

from leveret.core.auth.users import User
from leveret.core.base.errors import AccessRefused, BrokerError
from leveret.core.base.text import to_text
from leveret.core.keys.database import Database, Key, Watch
from leveret.core.keys.lists import List
from leveret.core.keys.pubsub import Subscriber, Subscriptions
from leveret.core.keys.streams import Stream
from leveret.core.node import Node
from leveret.core.routing.exchange import BRIDGE
from leveret.core.session import Session
from leveret.protocols.resp import table
from leveret.protocols.resp.blocking import Attempt, Blocked
from leveret.protocols.resp.replies import (
    NOTHING,
    NULL_ARRAY,
    Raw,
    ReplyError,
    encode_push,
    error,
    shown,
)
from leveret.protocols.resp.table import Command, CommandTable

MAX_NAME: Final = 16 * 1024
MAX_REPLY: Final = 512 * 1024 * 1024
BRIDGE_PREFIX: Final = b"amqp:"
_QUEUED: Final = Raw(b"+QUEUED\r\n")


def wrong_type() -> ReplyError:
    return ReplyError("WRONGTYPE Operation against a key holding the wrong kind of value")


class QueuedCommands:
    def __init__(self) -> None:
        self.commands: list[tuple[Command, list[bytes]]] = []
        self.size = 0
        self.spoilt = False


class RespClient(Subscriber):
    def __init__(self, node: Node, commands: CommandTable, vhost_name: str) -> None:
        self.node = node
        self.commands = commands
        self.vhost_name = vhost_name
        self.session: Session | None = None
        self.id = 0
        self.client_name = b""
        self.library: dict[str, bytes] = {}
        self.resp3 = False
        self.database_number = 0
        self.subscriptions = 0
        self.last_command = ""
        self.transaction: QueuedCommands | None = None
        self.executing = False
        self.watch = Watch()
        self.watched: dict[tuple[Database, bytes], None] = {}
        self.blocked: Blocked | None = None
        self.reply_size = 0
        self._running = False
        self._own_messages: list[bytes] = []  # They follow the reply to the command that sent them.

    # What the connection adds.

    def answer(self, reply: object) -> None:
        raise NotImplementedError

    def push(self, data: bytes) -> None:
        raise NotImplementedError

    def await_store(self) -> None:
        raise NotImplementedError

    def resume(self) -> None:
        raise NotImplementedError

    def hang_up(self) -> None:
        raise NotImplementedError

    def is_local(self) -> bool:
        raise NotImplementedError

    def describe(self) -> dict[str, object]:
        raise NotImplementedError

    # Running commands.

    def execute(self, words: list[bytes]) -> None:
        transaction = self.transaction
        try:
            command = self.commands.find(words)
            self._admit(command)
            if transaction is not None and not command.flags & table.NOT_QUEUED:
                self._queue(transaction, command, words)
                return
        except ReplyError as refusal:
            if transaction is not None:
                transaction.spoilt = True
            self.answer(refusal)
            return
        self.reply_size, self._running = 0, True
        reply = self.run(command, words)
        self._running = False
        if command.flags & table.KEYED:
            self.await_store()
        self.answer(reply)
        if self._own_messages:
            own, self._own_messages = self._own_messages, []
            self.push(b"".join(own))
        if self.session is not None and self.database().stirred:
            self.database().serve_waiters()

    def run(self, command: Command, words: list[bytes]) -> object:
        self.last_command = command.name
        try:
            return command.handler(self, words)
        except (ReplyError, BrokerError) as failure:
            return _as_reply(failure)

    def _admit(self, command: Command) -> None:
        flags = command.flags
        if self.session is None and not flags & table.BEFORE_LOGIN:
            raise ReplyError("NOAUTH Authentication required.")
        if self.subscriptions and not self.resp3 and not flags & table.WHILE_SUBSCRIBED:
            raise error(
                f"Can't execute '{command.name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / "
                "PING / QUIT / RESET are allowed in this context"
            )
        if flags & table.GROWS:
            self.require_room()

    def require_room(self) -> None:
        if self.node.alarms:
            reasons = " & ".join(self.node.alarms.values())
            raise ReplyError(f"OOM command not allowed while the broker is blocked: {reasons}")

    def _queue(self, transaction: QueuedCommands, command: Command, words: list[bytes]) -> None:
        transaction.size += sum([len(word) + 64 for word in words])
        limit = self.node.tuning.max_uncommitted()
        if transaction.size > limit:
            raise error(f"the transaction is larger than the limit of {limit} bytes")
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
        def guarded(name: bytes) -> object:
            try:
                return attempt(name)
            except (ReplyError, BrokerError) as failure:
                return _as_reply(failure)

        self.blocked = Blocked(self.database(), names, timeout, guarded, self._unblock)
        return NOTHING

    def _unblock(self, reply: object) -> None:
        self.blocked = None
        if reply is not None:
            self.await_store()
        self.answer(NULL_ARRAY if reply is None else reply)
        self.resume()

    # Who it is.

    def log_in(self, user: User) -> None:
        """Raises NotAllowed, leaving it as it was."""
        session = self.node.open_session(user, self.vhost_name)
        if self.session is None:
            self.node.churn["connection_created"] += 1
        self.session = session
        session.vhost.serves_redis = True

    def reset(self) -> None:
        """Forget everything, the login too."""
        if self.blocked is not None:
            self.blocked.cancel()
        self.unwatch()
        if self.session is not None:
            for kind in self.kinds_of_subscription():
                for name in kind.names_of(self):
                    kind.remove(self, name)
            self.node.churn["connection_closed"] += 1
        self.session = self.transaction = self.blocked = None
        self.resp3, self.client_name, self.database_number, self.subscriptions = False, b"", 0, 0

    def log_in_as_guest(self) -> None:
        tuning = self.node.tuning
        if tuning.anonymous_login is not None:
            name, password = tuning.anonymous_login
            user = self.node.users.get(name)
            if (
                user
                and user.has_password(password)
                and (self.is_local() or name not in tuning.loopback_users)
            ):
                try:
                    self.log_in(user)
                except BrokerError:
                    return

    def logged_in(self) -> Session:
        assert self.session is not None
        return self.session

    # Keys. `action` is the permission that is needed, as for a queue of that name.

    def database(self) -> Database:
        return self.logged_in().vhost.databases[self.database_number]

    def key(self, name: bytes, action: str) -> Key | None:
        session = self.logged_in()
        if not session.may_do_anything():
            session.require(action, "key", to_text(name))
        key = session.vhost.databases[self.database_number].get(name)
        if key is None:
            check_name(name)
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
        session = self.logged_in()
        if not session.may_do_anything():
            session.require(action, "exchange", BRIDGE)
        if channel is not None and session.vhost.access.topic_permissions:
            session.require_topic(action, session.vhost.exchanges[BRIDGE], to_text(channel))

    def receive(self, kind: bytes, pattern: bytes | None, channel: bytes, payload: bytes) -> bool:
        if self.session is None:
            return False
        try:
            self.require_channel("read", channel)
        except BrokerError:
            return False
        items: list[object] = (
            [kind, channel, payload] if pattern is None else [kind, pattern, channel, payload]
        )
        (self._own_messages.append if self._running else self.push)(encode_push(items, self.resp3))
        return True


def check_name(name: bytes) -> bytes:
    if len(name) > MAX_NAME:
        raise error(f"a name may have at most {MAX_NAME} bytes")
    return name


def _as_reply(failure: Exception) -> ReplyError:
    if isinstance(failure, ReplyError):
        return failure
    return ReplyError(f"{'NOPERM' if isinstance(failure, AccessRefused) else 'ERR'} {failure}")
