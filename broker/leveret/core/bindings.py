"""A vhost's bindings. Those of a deleted queue or exchange are removed in slices."""

import secrets
from collections import deque
from collections.abc import Callable, Iterator
from typing import cast

from leveret.core.base.scheduler import Chores, Scheduler
from leveret.core.base.table import Table
from leveret.core.log.batch import definition_key
from leveret.core.log.records import Records
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Track
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.exchange import HASHING, Exchange
from leveret.core.routing.router import Router


class Bindings:
    def __init__(
        self,
        router: Router,
        track: Track,
        scheduler: Scheduler,
        on_unused: Callable[[Exchange], Ticket | None],
    ) -> None:
        """`on_unused` deletes an auto-delete exchange that has lost its last binding."""
        self._router = router
        self._track = track
        self._on_unused = on_unused
        self.sweeps = Chores(scheduler)
        self._swept: Ticket | None = None
        self._maybe_unused: deque[Exchange] = deque()
        self.on_change: Callable[[Binding, bool], None] | None = None  # True for a new one.

    def recover(self, records: Records) -> None:
        """A crash in a sweep leaves some whose end is gone, or has been declared again."""
        exchanges, queues = self._router.exchanges, self._router.named
        for parts, record in records.of("binding"):
            source, kind, name, key, encoded = parts
            origin = exchanges.get(source)
            destination = queues.get(name) if kind == "queue" else exchanges.get(name)
            if origin is not None and destination is not None:
                binding = Binding(origin, destination, key, Table.decode(bytes.fromhex(encoded)))
                if binding.record() == record:
                    origin.add_binding(binding)
                    continue
            self._track.define(definition_key("binding", *parts), None)

    def new_generation(self) -> str:
        return secrets.token_hex(8) if self._router.sweeps else ""

    def add(
        self, source: Exchange, destination: Destination, key: str, arguments: Table
    ) -> tuple[Binding | None, Ticket | None]:
        """Also returns the binding, unless it was there already."""
        binding = Binding(source, destination, key, arguments)
        old = source.bindings.get(binding.identity)
        is_new = old is None or not old.is_live()
        if is_new:
            if old is not None:
                self._forget(old)
            source.add_binding(binding)
            self._router.changed()
            if self.on_change is not None:
                self.on_change(binding, True)
            if binding.is_durable():
                self._track.define(binding.record_key(), binding.record())
        ticket = self._track.ticket_for(binding.record_key()) if binding.is_durable() else None
        return binding if is_new else None, ticket

    def remove(self, binding: Binding) -> Ticket | None:
        source, ticket = _source_of(binding), self._forget(binding)
        self._router.changed()
        return self._delete_unused([source] if source.auto_delete else []) or ticket

    def remove_all(self, doomed: list[Binding]) -> Ticket | None:
        """One end of each has been deleted. The ticket covers those that went at once."""
        if not doomed:
            return None
        # These cannot wait: such an exchange would pick a queue that is gone, and no other.
        for binding in doomed:
            if _source_of(binding).routing_type == HASHING and not binding.origin.deleted:
                self._forget(binding)
        sources = [source for each in doomed if (source := _source_of(each)).auto_delete]
        self._router.sweeps += 1
        self.sweeps.add(self._sweep(doomed))
        ticket, self._swept = self._swept, None
        return self._delete_unused(sources) or ticket

    def _is_unused(self, exchange: Exchange) -> bool:
        if self._router.sweeps:
            return not any(binding.is_live() for binding in exchange.bindings.values())
        return not exchange.bindings

    def _delete_unused(self, exchanges: list[Exchange]) -> Ticket | None:
        """At once, whatever is left to sweep. A chain of them goes without recursion."""
        is_nested = len(self._maybe_unused) > 0
        self._maybe_unused.extend(dict.fromkeys(exchanges))
        ticket: Ticket | None = None
        while self._maybe_unused and not is_nested:
            exchange = self._maybe_unused[0]
            if not exchange.deleted and self._is_unused(exchange):
                ticket = self._on_unused(exchange) or ticket
            self._maybe_unused.popleft()
        return ticket

    def _sweep(self, doomed: list[Binding]) -> Iterator[None]:
        while doomed:
            self._swept = self._forget(doomed.pop()) or self._swept
            if doomed:
                yield None
        self._router.sweeps -= 1

    def _forget(self, binding: Binding) -> Ticket | None:
        if binding not in binding.destination.incoming:
            return None
        source = _source_of(binding)
        source.remove_binding(binding)
        if self.on_change is not None:
            self.on_change(binding, False)
        # If its exchange has been declared again, the record may be that of a new binding.
        successor = self._router.exchanges.get(source.name, source).bindings.get(binding.identity)
        if binding.is_durable() and (successor is None or not successor.is_durable()):
            return self._track.define(binding.record_key(), None)
        return None


def _source_of(binding: Binding) -> Exchange:
    return cast("Exchange", binding.origin)
