"""A vhost's runtime parameters, which define its links. What they mean is known above the core."""

from typing import Any, Protocol

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import Actor
from leveret.core.base.errors import PreconditionFailed
from leveret.core.events import administration
from leveret.core.events.hub import Events
from leveret.core.log.batch import Record, definition_key
from leveret.core.log.records import Records
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Track

COMPONENTS = ("shovel", "federation-upstream", "federation-upstream-set")
MAX_PARAMETERS = 10_000
_KIND = "runtime-parameter"
_BOOKMARK = "bookmark"


class NotOffered(PreconditionFailed):
    """RabbitMQ would take this value. An import goes on without it."""


class Interpreter(Protocol):
    def check(self, vhost: str, component: str, value: object, user: Identity | None) -> list[str]:
        """Returns warnings, or raises PreconditionFailed. Without a user, all is permitted."""

    def changed(self, vhost: str) -> None:
        """Its parameters have changed, or it has come to this node or left it."""


class Parameters:
    def __init__(
        self, vhost_name: str, track: Track, events: Events, interpreter: Interpreter | None
    ) -> None:
        self._vhost_name = vhost_name
        self._track = track
        self._events = events
        self._interpreter = interpreter
        self.values: dict[tuple[str, str], Any] = {}  # By component and name.
        self.bookmarks: dict[tuple[str, str], Record] = {}  # How far each one's link has come.

    def recover(self, records: Records) -> None:
        for (component, name), record in records.of(_KIND):
            self.values[component, name] = record["value"]
        for (component, name), record in records.of(_BOOKMARK):
            self.bookmarks[component, name] = record
        self.announce()

    def of(self, component: str) -> dict[str, Any]:
        return {name: value for (each, name), value in self.values.items() if each == component}

    def put(self, component: str, name: str, value: object, actor: Actor) -> Ticket:
        """None removes it."""
        key = component, name
        if value != self.values.get(key):
            if value is None:
                del self.values[key]
                self._forget_bookmark(key)
            elif key in self.values or len(self.values) < MAX_PARAMETERS:
                self.values[key] = value
            else:
                raise PreconditionFailed(f"the limit of {MAX_PARAMETERS} parameters is reached")
            administration.link_defined(self._events, self._vhost_name, *key, value, actor)
            self.announce()
        record = None if value is None else {"value": value}
        return self._track.define(definition_key(_KIND, *key), record)

    def mark(self, component: str, name: str, bookmark: Record) -> None:
        """Nothing waits for it, so after a crash a link may start from a little earlier."""
        if (component, name) in self.values:
            self.bookmarks[component, name] = bookmark
            self._track.define(definition_key(_BOOKMARK, component, name), bookmark)

    def _forget_bookmark(self, key: tuple[str, str]) -> None:
        if self.bookmarks.pop(key, None) is not None:
            self._track.define(definition_key(_BOOKMARK, *key), None)

    def destroy(self) -> None:
        for key in self.values:
            self._forget_bookmark(key)
            self._track.define(definition_key(_KIND, *key), None)

    def announce(self) -> None:
        if self._interpreter is not None:
            self._interpreter.changed(self._vhost_name)
