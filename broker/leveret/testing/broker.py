"""What a test can do to a broker."""

import asyncio
import json
from collections.abc import Mapping
from concurrent.futures import Future
from datetime import timedelta
from typing import Any, Literal, TypeVar
from uuid import UUID

from leveret.core.base.actor import TEST
from leveret.core.base.errors import NotFound, PreconditionFailed
from leveret.core.review import review
from leveret.core.session import Session
from leveret.core.vhost import Vhost
from leveret.operations import messages, peek
from leveret.operations.controls import Recording
from leveret.operations.explain import Explanation, explain
from leveret.operations.trace import trace
from leveret.testing.embedded import Embedded
from leveret.testing.message import Message, describe, describe_with_fate
from leveret.testing.outage import Outage

BLOCKED_LOOP = (
    "\nThis call kept the test's event loop from running. "
    "If the code under test needs that loop, await the call's _async form."
)

T = TypeVar("T")


class Broker(Embedded):
    """Runs on its own thread and on loopback, in memory unless it is given `data_dir`.

    Every method first lets the broker read what clients have already sent.
    """

    # Messages.

    def publish(
        self,
        exchange: str,
        routing_key: str,
        body: bytes | str | dict[str, Any] | list[Any],
        *,
        vhost: str = "/",
        **properties: object,
    ) -> bool:
        """Returns whether any queue took it. A dict or a list is sent as JSON."""
        if isinstance(body, dict | list):
            body = json.dumps(body, allow_nan=False)
            properties.setdefault("content_type", "application/json")
        if not isinstance(body, bytes | str):
            raise TypeError(f"a body is bytes, str, dict or list, not {type(body).__name__}")
        message = messages.compose(
            exchange, routing_key, body.encode() if isinstance(body, str) else body, properties
        )
        routed, _ = self._do(
            lambda: messages.publish(
                Session(self._vhost(vhost), None, TEST), message, despite_alarms=True
            )
        )
        return routed

    def peek(
        self,
        queue: str,
        *,
        state: Literal["ready", "unacked", "delayed"] = "ready",
        vhost: str = "/",
    ) -> list[Message]:
        """Changes nothing. For delayed messages, `queue` names the exchange that holds them."""
        return self._submit(lambda: self._peek(self._vhost(vhost), queue, state)).result()

    def wait_for(
        self, queue: str, count: int = 1, timeout: float = 5, *, vhost: str = "/"
    ) -> list[Message]:
        """Peek, once `count` messages are ready. Raises TimeoutError with the broker's state."""
        return _waited(self._submit(lambda: self._wait_for(vhost, queue, count, timeout)))

    async def wait_for_async(
        self, queue: str, count: int = 1, timeout: float = 5, *, vhost: str = "/"
    ) -> list[Message]:
        return await asyncio.wrap_future(
            self._submit(lambda: self._wait_for(vhost, queue, count, timeout))
        )

    def wait_until_idle(self, timeout: float = 5) -> None:
        """Wait until nothing is unacked, and no queue with a consumer has a message ready."""
        _waited(self._submit(lambda: self._controls.wait_until_idle(timeout)))

    async def wait_until_idle_async(self, timeout: float = 5) -> None:
        await asyncio.wrap_future(self._submit(lambda: self._controls.wait_until_idle(timeout)))

    @property
    def published(self) -> list[Message]:
        """The latest messages that were published, oldest first, each with its fate."""
        return self._do(lambda: _described(self._controls.all))

    @property
    def unroutable(self) -> list[Message]:
        return self._do(lambda: _described(self._controls.unroutable))

    def explain(
        self,
        exchange: str,
        routing_key: str = "",
        headers: Mapping[str, object] | None = None,
        *,
        vhost: str = "/",
    ) -> Explanation:
        """Which bindings would take such a message, and why the others would not."""
        message = review(
            messages.compose(exchange, routing_key, b"", {"headers": headers}), None, None
        )
        return self._do(lambda: explain(self._vhost(vhost), message))

    def trace(self, id: str | int | UUID) -> dict[str, Any]:
        """What became of the message with this id, as `leveret trace --json` gives it."""
        return self._submit(lambda: self._trace(str(id))).result()

    def report(self) -> str:
        """The topology, depths and last messages, for a person to read."""
        return self._do(lambda: self._controls.report())

    # Time and faults.

    def advance(self, seconds: float | timedelta) -> None:
        """Move the broker's clock, and return when all that came due has happened."""
        if isinstance(seconds, timedelta):
            seconds = seconds.total_seconds()
        self._submit(lambda: self._controls.advance(seconds)).result()

    def drop_connections(self, code: int | None = None, reason: str = "dropped by a test") -> int:
        """Cut every socket, or with a code close it as a broker would. Returns how many."""
        return self._do(lambda: self._controls.drop_connections(code, reason))

    def block(self, reason: str = "blocked by a test") -> None:
        """Block publishers, as a memory alarm does."""
        self._do(lambda: self._controls.block(reason))

    def unblock(self) -> None:
        self._do(lambda: self._controls.block(None))

    def nack_next(self, count: int = 1) -> None:
        """Refuse the next `count` publishes on channels in confirm mode."""
        self._do(lambda: self._controls.nack_next(count))

    def redeliver(self, queue: str | None = None, *, vhost: str = "/") -> int:
        """Deliver again what is unacked, in one queue or in all. Returns how many."""
        return self._do(lambda: self._controls.redeliver(self._vhost(vhost).name, queue))

    def restart(self) -> None:
        """Close all connections, and keep the ports and what a broker with a disk would keep."""
        self._submit(lambda: self._server.restart()).result()

    def down(self) -> Outage:
        """A restart that lasts for a `with` block, in which every port refuses connections."""
        return Outage(self._go_away, self._come_back)

    def reset(self) -> None:
        """Remove every message, key and record, and end faults. Connections and topology stay."""
        self._submit(lambda: self._controls.reset()).result()

    # On the broker's thread.

    def _vhost(self, name: str) -> Vhost:
        if name not in self._server.node.vhosts:
            raise NotFound(f"no vhost '{name}'")
        return self._server.node.vhosts[name]

    async def _trace(self, id: str) -> dict[str, Any]:
        vhosts = self._server.node.vhosts.values()
        return await trace([Session(vhost, None, TEST) for vhost in vhosts], id)

    async def _peek(self, vhost: Vhost, name: str, state: str) -> list[Message]:
        if state == "delayed":
            held = vhost.exchange(name).delayed
            entries = await peek.whole(vhost, await peek.delayed_source(held)) if held else []
            return [describe(entry.message) for entry in entries]
        if state not in ("ready", "unacked"):
            raise PreconditionFailed(f"state must be ready, unacked or delayed, not {state!r}")
        queue = vhost.queue(name)
        entries = await peek.whole(vhost, peek.source_of(vhost, queue, state))
        return [describe(queue.outgoing(entry), entry.redelivered) for entry in entries]

    async def _wait_for(self, vhost: str, queue: str, count: int, timeout: float) -> list[Message]:
        await self._controls.wait_for(self._vhost(vhost).name, queue, count, timeout)
        return await self._peek(self._vhost(vhost), queue, "ready")


def _described(record: Recording) -> list[Message]:
    return [describe_with_fate(message, journey) for _, message, journey in record.items]


def _waited(waiting: Future[T]) -> T:
    __tracebackhide__ = True  # pytest then points at the test's own line.
    error = waiting.exception()
    if isinstance(error, TimeoutError):
        raise TimeoutError(f"{error}{BLOCKED_LOOP if _loop_is_running() else ''}")
    return waiting.result()


def _loop_is_running() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False
