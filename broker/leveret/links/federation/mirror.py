"""Copies an exchange's bindings to its upstream, and keeps the copies up to date."""

import asyncio
from collections import Counter, OrderedDict
from typing import NamedTuple

from pamqp import commands

from leveret.core.base.table import Table
from leveret.core.base.text import long_string
from leveret.core.routing.destination import Binding
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.matchers.upstream import has_visited
from leveret.links.ends import Line, Reply
from leveret.links.federation.hops import add_hop
from leveret.links.federation.upstreams import Upstream
from leveret.protocols.amqp.codec import Method

BOUND_FROM = "x-bound-from"
# So many are sent before their answers are awaited.
BATCH = 100


class Copy(NamedTuple):
    key: str
    arguments: bytes


class Mirror:
    """Bindings that differ only in their destination share one copy."""

    def __init__(
        self, exchange: Exchange, upstream: Upstream, line: Line, inlet: str, hop: Table
    ) -> None:
        """The copies lead to the exchange `inlet`. `hop` tells the upstream whose they are."""
        self.inlet = inlet
        self.changed: OrderedDict[Binding, None] = OrderedDict.fromkeys(exchange.bindings.values())
        self._upstream = upstream
        self._line = line
        self._hop = hop
        self._copies: dict[Binding, Copy] = {}
        self._users: Counter[Copy] = Counter()

    def note(self, binding: Binding, is_new: bool) -> None:
        if is_new or binding in self._copies:
            self.changed[binding] = None
        else:
            self.changed.pop(binding, None)

    async def catch_up(self) -> None:
        """With the changes so far, in order. Later ones may have to wait for the next call."""
        for _ in range(0, len(self.changed), BATCH):
            count = min(BATCH, len(self.changed))
            replies = [self._pass_on(self.changed.popitem(last=False)[0]) for _ in range(count)]
            for reply in filter(None, replies):
                await reply
            if not any(replies):
                await asyncio.sleep(0)

    def _pass_on(self, binding: Binding) -> Reply | None:
        if (copy := self._copies.pop(binding, None)) is not None:
            self._users[copy] -= 1
            if self._users[copy]:
                return None
            del self._users[copy]
            return self._call(commands.Exchange.Unbind, copy)
        if (copy := self._copy_of(binding)) is None:
            return None
        self._copies[binding] = copy
        self._users[copy] += 1
        return self._call(commands.Exchange.Bind, copy) if self._users[copy] == 1 else None

    def _call(self, method: Method, copy: Copy) -> Reply:
        return self._line.call(
            method, destination=self.inlet, source=self._upstream.origin, routing_key=copy.key,
            arguments=Table.decode(copy.arguments),
        )  # fmt: skip

    def _copy_of(self, binding: Binding) -> Copy | None:
        hops = self._hops_left(binding.arguments.get(BOUND_FROM))
        if hops <= 0:
            return None
        arguments = Table.decode(binding.arguments.encode())
        if arguments.get("x-match") == "all-with-x":  # No message has the header that is added.
            arguments.set("x-match", "all")
        self._hop.fields["hops"] = b"s" + hops.to_bytes(2, "big")
        add_hop(arguments, BOUND_FROM, b"F" + long_string(self._hop.encode()))
        return Copy(binding.key, arguments.fingerprint())

    def _hops_left(self, path: object) -> int:
        """A binding goes back as far as a message could come, and never where it has been."""
        end, most = self._line.end, self._upstream.max_hops
        if not (isinstance(path, list) and path and isinstance(path[0], dict)):
            return most
        if has_visited(path, end.cluster_name, end.vhost):
            return 0
        hops = path[0].get("hops")
        return min(most, hops - 1) if isinstance(hops, int) else most
