"""One request, who made it, and what they may reach."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from leveret.core.auth.identity import Identity
from leveret.core.auth.rights import Rights
from leveret.core.auth.verdicts import ask_together
from leveret.core.base.actor import API, CONTROL_SOCKET, Actor
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.core.routing.exchange import Exchange
from leveret.core.session import Session
from leveret.core.vhost import Vhost
from leveret.management import dialect
from leveret.management.rates import Rates, Samples
from leveret.management.replies import bad_request, no_object, not_authorised, not_found
from leveret.operations.fields import Fields
from leveret.operations.host import Host
from leveret.operations.jsonify import to_json

T = TypeVar("T")

OPEN = "anyone"  # The level of routes that need no login.
# Each level, and the tags that reach it.
LEVELS = {
    "management": {"management", "policymaker", "monitoring", "administrator"},
    "policymaker": {"policymaker", "administrator"},
    "monitor": {"monitoring", "administrator"},
    "administrator": {"administrator"},
}


@dataclass
class Ask:
    """A request as plain data, which can be passed to another node."""

    method: str
    route: str
    path: dict[str, str]
    query: dict[str, str]
    user: Identity | None  # None on the control socket, where everything is permitted.
    body: dict[str, Any] = field(default_factory=dict)
    reason: str = ""
    repeated: list[str] = field(default_factory=list)  # In the query, which has only the first.
    is_page: bool = False  # Then it is in the web page's dialect.
    address: str = ""  # The client's.

    @classmethod
    def from_note(cls, note: dict[str, Any]) -> "Ask":
        return replace(cls(**note), user=note["user"] and Identity.from_note(note["user"]))


class Call:
    def __init__(self, ask: Ask, host: Host, samples: Samples) -> None:
        self.ask = ask
        self.host = host
        self.node = host.node
        self.samples = samples
        self.user = ask.user
        self.actor = CONTROL_SOCKET if ask.user is None else Actor(ask.user.name, API)
        self.path = ask.path
        self.query = Fields({key: value for key, value in ask.query.items() if value})
        self.body = Fields(dialect.read_marked(ask.body) if ask.is_page else ask.body)
        self.to_json = dialect.to_marked_json if ask.is_page else to_json
        self.tickets: list[Ticket | None] = []
        self.warnings: list[str] = []  # For the log, and for the reply's headers.

    @cached_property
    def rates(self) -> Rates:
        return Rates(self.samples, self.query, self.node.clock.now())

    @cached_property
    def hides_stats(self) -> bool:
        return self._hides(self.host.config.http.disable_stats)

    @cached_property
    def hides_rates(self) -> bool:
        http = self.host.config.http
        return self._hides(http.disable_stats or http.rates_mode == "none")

    def _hides(self, by_configuration: bool) -> bool:
        """The page lives on its figures."""
        return self.query.flag("disable_stats", by_configuration and not self.ask.is_page)

    def needs(self, *tickets: Ticket | None) -> None:
        """The reply waits until these changes are stored."""
        self.tickets += tickets

    def has_level(self, level: str) -> bool:
        return self.user is None or not LEVELS[level].isdisjoint(self.user.tags)

    def require(self, level: str) -> None:
        if not self.has_level(level):
            raise not_authorised(f"Not {level} user")

    def may_enter(self, vhost: Vhost) -> bool:
        return self.rights(vhost).may_enter(self.ask.address)

    def rights(self, vhost: Vhost) -> Rights:
        return Rights(self.node.court, vhost.access, vhost.name, self.user)

    def may_watch(self, user_name: str) -> bool:
        return self.user is None or self.user.name == user_name or self.has_level("monitor")

    def vhost(self, open_to: str = "administrator") -> Vhost:
        """The one in the path. Below the level `open_to`, a user needs permissions in it."""
        vhost = self.node.vhosts.get(self.path["vhost"])
        if vhost is None:
            writes = self.ask.method in ("PUT", "POST")
            raise not_found("vhost_not_found") if writes else no_object()
        if not (self.has_level(open_to) or self.may_enter(vhost)):
            raise not_authorised("User not authorised to access virtual host")
        return vhost

    def vhosts(self, open_to: str = "administrator") -> list[Vhost]:
        """The one in the path, or else all that the user may see."""
        if "vhost" in self.path:
            return [self.vhost(open_to)]
        ordered = [vhost for _, vhost in sorted(self.node.vhosts.items())]
        return ordered if self.has_level(open_to) else self.those_open(ordered)

    def those_open(self, vhosts: list[Vhost]) -> list[Vhost]:
        ask_together(partial(self.may_enter, vhost) for vhost in vhosts)
        return [vhost for vhost in vhosts if self.may_enter(vhost)]

    def session(self) -> Session:
        return Session(self.vhost(), self.user, self.actor)

    def queue(self) -> Queue:
        return self._found(self.vhost().queues, self.path["queue"], "queue")

    def exchange_name(self, part: str = "exchange") -> str:
        return "" if self.path[part] == "amq.default" else self.path[part]

    def exchange(self) -> Exchange:
        return self._found(self.vhost().exchanges, self.exchange_name(), "exchange")

    def _found(self, named: dict[str, T], name: str, kind: str) -> T:
        if name not in named:
            raise not_found(f"{kind}_not_found") if self.ask.method == "POST" else no_object()
        return named[name]

    def require_node(self) -> None:
        if self.path.get("node", self.node.name) != self.node.name:
            raise no_object()

    def require_keys(self, *keys: str) -> None:
        if missing := [f"{{key_missing,{key}}}" for key in keys if key not in self.body]:
            raise bad_request(f"[{','.join(missing)}]")


def present(value: T | None) -> T:
    if value is None:
        raise no_object()
    return value


# A handler gives a response, a value for JSON, or None for 204; or a coroutine that does.
Handler = Callable[[Call], object | Awaitable[object]]
H = TypeVar("H", bound=Handler)


class Route(NamedTuple):
    method: str
    path: str
    level: str
    handler: Handler


class Routes(list[Route]):
    def __init__(self, level: str = "management") -> None:
        """`level` is what a route needs unless it says otherwise."""
        self._level = level

    def on(self, method: str, *paths: str, level: str | None = None) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.extend(Route(method, path, level or self._level, handler) for path in paths)
            return handler

        return register
