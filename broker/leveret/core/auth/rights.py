"""What one user may do in one vhost."""

import re
from collections.abc import Callable, Sequence

from leveret.core.auth.access import Access
from leveret.core.auth.court import Court
from leveret.core.auth.identity import Identity
from leveret.core.auth.users import TopicPermission
from leveret.core.auth.verdicts import Question, Verdict, ask_together
from leveret.core.base.errors import AccessRefused, NotAllowed
from leveret.core.base.message import Address
from leveret.core.base.patterns import matches
from leveret.core.routing.destination import describe
from leveret.core.routing.exchange import Exchange


def checked_as(name: str) -> str:
    """The usual ways to allow nothing, `^$` among them, would match "" and a final line break."""
    return name.replace("\n", "\\n") or '""'


def _for_mqtt(pattern: str, user: str, client_id: str) -> str:
    """A name is one level of a topic, whose dots are slashes in a key. It is never a wildcard."""
    is_level = client_id not in ("+", "#") and "/" not in client_id
    level = ("+" if client_id == "*" else client_id.replace(".", "/")) if is_level else "\0"
    either = f"(?:{re.escape(user)}|{re.escape(user.replace('.', '/'))})"
    return pattern.replace("{username}", either).replace("{client_id}", re.escape(level))


def _explained(refusal: str, verdict: Verdict) -> str:
    return f"{refusal}: {verdict.trouble}" if verdict.trouble else refusal


class Rights:
    """If an outside back end is its authority, any check may raise Undecided."""

    def __init__(
        self, court: Court, access: Access, vhost_name: str, identity: Identity | None
    ) -> None:
        """Without an identity, everything is permitted."""
        self._court = court
        self._access = access
        self._vhost_name = vhost_name
        self.identity = identity
        self.user = None if identity is None else identity.name
        self.is_judged_outside = identity is not None and identity.is_judged_outside
        self.client_id: str | None = None  # Only MQTT has one.
        self._anything = False
        self._anything_version = -1
        # The latest. Each device may have a pattern of its own, and few of those stay compiled.
        self._granted: tuple[TopicPermission, str, str] | None = None

    def _ask(self, kind: str, name: str, action: str, key: str = "") -> Verdict:
        """A Redis key is judged as a queue of its name."""
        assert self.identity is not None
        kind = "queue" if kind == "key" else kind
        question = Question(self._vhost_name, kind, name, action, key, self.client_id)
        return self._court.verdict(self.identity, question)

    def _entry(self, address: str) -> Verdict:
        if self.identity is None or not self.is_judged_outside:
            return Verdict(self.user is None or self.user in self._access.permissions)
        question = Question(self._vhost_name, "vhost", client_id=self.client_id, address=address)
        return self._court.verdict(self.identity, question)

    def require_unexpired(self) -> None:
        if self.identity is not None and self._court.has_expired(self.identity):
            raise AccessRefused("the token has expired")

    def may_enter(self, address: str) -> bool:
        return self._entry(address).is_granted

    def require_entry(self, address: str) -> None:
        verdict = self._entry(address)
        if not verdict.is_granted:
            refusal = f"access to vhost '{self._vhost_name}' refused for user '{self.user}'"
            raise NotAllowed(_explained(refusal, verdict))

    def may(self, action: str, kind: str, name: str) -> bool:
        if self.user is None:
            return True
        if kind == "exchange":
            name = name or "amq.default"
        if self.is_judged_outside:
            return self._ask(kind, name, action).is_granted
        permission = self._access.permissions.get(self.user)
        pattern: str = "" if permission is None else getattr(permission, action)
        return pattern != "" and matches(pattern, checked_as(name))

    def may_do_anything(self) -> bool:
        """Cheap enough to ask before every command. An outside back end cannot be asked that."""
        if self._anything_version != self._access.version:
            permission = self._access.permissions.get(self.user or "")
            self._anything = permission is not None and (
                permission.configure == permission.write == permission.read == ".*"
            )
            self._anything_version = self._access.version
        return self._anything and not self.is_judged_outside

    def require(self, action: str, kind: str, name: str) -> None:
        if not self.may(action, kind, name):
            name = name or "amq.default" if kind == "exchange" else name
            label = describe(kind, name, self._vhost_name)
            refusal = f"{action} access to {label} refused for user '{self.user}'"
            if self.is_judged_outside:
                refusal = _explained(refusal, self._ask(kind, name, action))
            raise AccessRefused(refusal)

    def require_all(self, checks: Sequence[Callable[[], None]]) -> None:
        """Whatever must be sent for is sent for at once."""
        if self.is_judged_outside:
            ask_together(checks)
        for check in checks:
            check()

    def has_topic_permissions(self) -> bool:
        topics = self._access.topic_permissions
        return self.is_judged_outside or any(user == self.user for user, _ in topics)

    def require_topic(self, action: str, exchange: Exchange, key: str) -> None:
        if exchange.routing_type != "topic":
            return
        if self.is_judged_outside:
            verdict = self._ask("topic", exchange.name, action, key)
            if not verdict.is_granted:
                raise AccessRefused(_explained(self._topic_refusal(action, exchange, key), verdict))
            return
        permission = self._access.topic_permissions.get((self.user or "", exchange.name))
        asked = permission, action, key
        if permission is None or asked == self._granted:
            return
        pattern: str = getattr(permission, action) or "^$"  # As on RabbitMQ, it admits the key "".
        if self.client_id is not None:
            pattern = _for_mqtt(pattern, permission.user, self.client_id)
        pattern = pattern.replace("{username}", re.escape(permission.user))
        if not matches(pattern.replace("{vhost}", re.escape(self._vhost_name)), key):
            raise AccessRefused(self._topic_refusal(action, exchange, key))
        self._granted = permission, action, key

    def _topic_refusal(self, action: str, exchange: Exchange, key: str) -> str:
        return (
            f"{action} access to topic '{key}' in {exchange.label} refused for user '{self.user}'"
        )

    def require_topics(self, exchange: Exchange, address: Address) -> None:
        for key in (address.key, *address.cc, *address.bcc):
            self.require_topic("write", exchange, key)
