"""What a link sees of a broker, whether that is across a socket or the one that it runs in."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from typing import Any, Final

from mypy_extensions import mypyc_attr
from pamqp import commands

from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.protocols.amqp import codec

Reply = asyncio.Future[list[Any]]

# The codes of 0-9-1, which a LinkError has whatever its protocol.
NO_ROUTE: Final = 312
ACCESS_REFUSED: Final = 403
NOT_FOUND: Final = 404
PRECONDITION_FAILED: Final = 406
COMMAND_INVALID: Final = 503

CLOSED = "the channel was closed"
HUNG_UP = "the connection was closed"
REFUSES = "refuses messages, as a full queue does"
_BLANKS = {"shortstr": "", "longstr": b"", "bit": False}


class LinkError(Exception):
    """Says in plain words why a link cannot go on. `code` is the broker's, if it gave one."""

    def __init__(self, text: str, code: int = 0) -> None:
        super().__init__(text)
        self.code = code


@mypyc_attr(allow_interpreted_subclasses=True)
class Party:
    """Whoever moves messages over a line. It is called outside any call into the core."""

    def delivered(self, tag: int, redelivered: bool, message: Message) -> None:
        pass

    def confirmed(self, number: int, multiple: bool, is_taken: bool) -> None:
        """Publishes are numbered from 1. The first word on each is the one that counts."""

    def room_made(self) -> None:
        pass

    def interrupted(self, error: LinkError) -> None:
        """The line has failed, its consumer is cancelled, or a message has come back."""


@mypyc_attr(allow_interpreted_subclasses=True)
class End:
    """A connection."""

    def __init__(self, shown: str, vhost: str) -> None:
        self.shown = shown  # Its URI, without credentials.
        self.vhost = vhost
        self.cluster_name = ""
        self.blocked_by: str | None = None  # The broker's alarm.
        self.failure: LinkError | None = None
        self.lines: dict[int, Line] = {}
        self.loop = asyncio.get_running_loop()

    def open_line(self) -> "Awaitable[Line]":
        raise NotImplementedError

    def close(self) -> Awaitable[None]:
        """What it has acked or published gets through first, if the broker answers soon."""
        raise NotImplementedError

    def require_open(self) -> None:
        if self.failure is not None:
            raise self.failure

    def error(self, text: str, code: int = 0) -> LinkError:
        return LinkError(f"{self.shown}: {text}", code)

    def fail(self, text: str, code: int = 0) -> None:
        if self.failure is None:
            self.failure = self.error(text, code)
            for line in list(self.lines.values()):
                line.fail(self.failure)
            self.let_go()

    def let_go(self) -> None:
        raise NotImplementedError

    def set_blocked(self, reason: str | None) -> None:
        self.blocked_by = reason
        for line in self.lines.values():
            self.loop.call_soon(line.party.room_made)


@mypyc_attr(allow_interpreted_subclasses=True)
class Line:
    """A channel. After a refusal it is of no more use, but its end can open another."""

    def __init__(self, end: End, number: int) -> None:
        self.end = end
        self.number = number
        self.party = Party()
        self.failure: LinkError | None = None
        self.refusal = REFUSES  # What its last nack meant.
        self.is_held = False
        self.is_closing = False
        self.replies: deque[Reply] = deque()
        end.lines[number] = self

    def call(self, method: codec.Method, **fields: Any) -> Reply:
        """Sends a method at once, and yields the fields of its reply or raises LinkError.

        Fields have pamqp's names, and are blank unless given. Many calls may be under way.
        """
        values = [
            fields.pop(name, Table() if kind == "table" else _BLANKS.get(kind, 0))
            for name, kind in codec.fields_of(method)
        ]
        if fields:
            raise TypeError(f"{method.name} has no {', '.join(fields)}")
        reply: Reply = self.end.loop.create_future()
        if self.is_open():
            self.replies.append(reply)
            self.request(method, values)
        else:
            _refuse(reply, self.failure or self.end.error(CLOSED))
        return reply

    def is_open(self) -> bool:
        return self.failure is None and not self.is_closing

    def close(self) -> Reply:
        """What it has not acked goes back."""
        if not self.is_open():
            done: Reply = self.end.loop.create_future()
            done.set_result([])
            return done
        self.hold(False)
        reply = self.call(commands.Channel.Close, reply_code=200)
        self.is_closing = True
        return reply

    def answer(self, values: list[Any], position: int = 0) -> None:
        """`position` is that of the call among those that are under way."""
        reply = self.replies[position]
        del self.replies[position]
        if not reply.done():
            reply.set_result(values)
        if self.is_closing and position == len(self.replies):
            self.fail(self.end.error(CLOSED))

    def fail(self, error: LinkError) -> None:
        if self.failure is None:
            self.failure = error
            del self.end.lines[self.number]
            while self.replies:
                _refuse(self.replies.popleft(), error)
            self.party.interrupted(error)
            self.let_go()

    # What each kind of end adds. None of these raises.

    def request(self, method: codec.Method, values: list[Any]) -> None:
        raise NotImplementedError

    def let_go(self) -> None:
        raise NotImplementedError

    def ack(self, tag: int, multiple: bool) -> None:
        raise NotImplementedError

    def hold(self, is_held: bool) -> None:
        """Stop or resume deliveries. Across a socket, that stops all that the end receives."""
        raise NotImplementedError

    def has_room(self) -> bool:
        """After saying no, it tells its party when to ask again."""
        raise NotImplementedError

    def publish(self, message: Message, mandatory: bool) -> None:
        raise NotImplementedError

    # What each kind of end tells its party.

    def tell_cancelled(self) -> None:
        cause = "the queue was deleted or has moved, or the user may no longer read it"
        self.party.interrupted(self.end.error(f"the consumer was cancelled: {cause}"))

    def tell_returned(self, exchange: str, key: str) -> None:
        text = (
            f"exchange '{exchange}' has no queue for '{key}'" if exchange else f"no queue '{key}'"
        )
        self.party.interrupted(self.end.error(f"a message came back: {text}", NO_ROUTE))


def _refuse(reply: Reply, error: LinkError) -> None:
    if not reply.done():
        reply.set_exception(error)
        reply.exception()  # Nobody need wait for a reply.
