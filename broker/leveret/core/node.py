"""One running broker: its vhosts, its users, its clients and its alarms."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Protocol

from leveret.core.auth.users import Permission, User, hash_password
from leveret.core.base.clock import Clock
from leveret.core.base.counters import Counters, SizeHistogram
from leveret.core.base.errors import ConnectionForced, NotAllowed
from leveret.core.base.message import Message
from leveret.core.base.tuning import Tuning
from leveret.core.clients import Client
from leveret.core.log.batch import Snapshot
from leveret.core.log.budget import Budget
from leveret.core.log.journal import Journal, definition_key
from leveret.core.queues.queue import Queue
from leveret.core.recovery import by_kind, recover
from leveret.core.session import Session
from leveret.core.vhost import VHOST_KEY, Vhost

# Users and global parameters are stored under a name that no vhost can have.
NODE_SCOPE = ""
_SEEDED_KEY = definition_key("seeded")

log = logging.getLogger("leveret")


class Observer(Protocol):
    """Lets a test see and refuse publishes."""

    def published(self, vhost: Vhost, message: Message, routed: bool) -> None: ...
    def refuses(self, message: Message) -> bool: ...


class Node:
    def __init__(
        self, clock: Clock, tuning: Tuning, open_journal: Callable[[str], Journal]
    ) -> None:
        self.clock = clock
        self.tuning = tuning
        self.budget = Budget()
        self._open_journal = open_journal
        self.journal = open_journal(NODE_SCOPE)
        self.vhosts: dict[str, Vhost] = {}
        self.users: dict[str, User] = {}
        self.parameters: dict[str, Any] = {}
        self.seeded = False
        self.clients: dict[Client, None] = {}
        # While there is any alarm, publishers are blocked. Its value is the reason they are given.
        self.alarms: dict[str, str] = {}
        self.short_of_memory = False
        self.name = "rabbit@localhost"
        self.default_user = "guest"
        self.observer: Observer | None = None
        self.churn: Counter[str] = Counter()
        self.message_sizes = SizeHistogram()
        # By vhost, what was done outside any channel that is still open.
        self.past_traffic: dict[str, Counters] = {}

    def recover(self, snapshots: dict[str, Snapshot]) -> None:
        self.adopt_shared(snapshots.get(NODE_SCOPE, Snapshot()))
        for name, snapshot in snapshots.items():
            if VHOST_KEY in snapshot.definitions:
                self.adopt(name, snapshot)

    def adopt_shared(self, snapshot: Snapshot) -> None:
        """Take users and parameters as they are stored. Another node may have changed them."""
        records, before = by_kind(snapshot), self.users
        self.seeded = bool(records["seeded"])
        self.users = {name: User(**record) for (name,), record in records["user"]}
        self.parameters = {name: record["value"] for (name,), record in records["parameter"]}
        for name in before.keys() - self.users.keys():
            self._forget_user(name)

    def adopt(self, name: str, snapshot: Snapshot) -> None:
        vhost = self._create_vhost(name)
        recover(vhost, snapshot)
        # A crash can fall between removing a user and removing their permissions.
        for user in vhost.access.users() - self.users.keys():
            vhost.access.forget(user)

    def withdraw(self, name: str, reason: ConnectionForced, *, stored: bool = True) -> Vhost | None:
        """Stop serving a vhost. If no more is stored, replies that wait for that are dropped."""
        vhost = self.vhosts.pop(name, None)
        if vhost is not None:
            vhost.closing = True
            for client, session in self.sessions():
                if session.vhost is vhost:
                    if not stored:
                        client.drop_held_replies()
                    client.disconnect(reason)
        return vhost

    def seed(
        self, user: str, password: str, tags: list[str], vhost: str, patterns: list[str]
    ) -> None:
        """Create the first user and vhost."""
        algorithm = self.tuning.password_algorithm
        self.put_user(User(user, hash_password(password, algorithm), algorithm, tags))
        first = self.ensure_vhost(vhost)
        first.description = "Default virtual host"
        first.save()
        first.access.grant(Permission(user, *patterns))

    def mark_seeded(self) -> None:
        self.seeded = True
        self.journal.define(_SEEDED_KEY, {})

    # Vhosts, users and parameters.

    def ensure_vhost(self, name: str) -> Vhost:
        if name not in self.vhosts:
            self._create_vhost(name).save()
        return self.vhosts[name]

    def _create_vhost(self, name: str) -> Vhost:
        vhost = Vhost(name, self.clock, self._open_journal(name), self.budget, self.tuning)
        self.vhosts[name] = vhost
        self.past_traffic.setdefault(name, Counters())
        return vhost

    def delete_vhost(self, vhost: Vhost) -> None:
        self.withdraw(vhost.name, ConnectionForced(f"vhost '{vhost.name}' is deleted"))
        vhost.destroy()

    def put_user(self, user: User) -> None:
        self.users[user.name] = user
        self.journal.define(definition_key("user", user.name), asdict(user))

    def delete_user(self, name: str) -> None:
        del self.users[name]
        self.journal.define(definition_key("user", name), None)
        self._forget_user(name)

    def _forget_user(self, name: str) -> None:
        for vhost in self.vhosts.values():
            vhost.access.forget(name)
        for client, session in self.sessions():
            if session.user == name:
                client.disconnect(ConnectionForced(f"user '{name}' is deleted"))

    def cluster_name(self) -> str:
        return str(self.parameters.get("cluster_name", self.name))

    def set_parameter(self, name: str, value: object) -> None:
        """None removes it."""
        if value is None:
            del self.parameters[name]
        else:
            self.parameters[name] = value
        record = None if value is None else {"value": value}
        self.journal.define(definition_key("parameter", name), record)

    # Clients.

    def authenticate(self, name: str, password: str | None, *, loopback: bool) -> User | None:
        """`password` is None when a certificate has already proved the name."""
        user = self.users.get(name)
        if user is None or not (password is None or user.has_password(password)):
            log.warning("login refused for user %r: invalid credentials", name)
        elif name in self.tuning.loopback_users and not loopback:
            log.warning("login refused: user %r can only connect from this machine", name)
        else:
            return user
        return None

    def open_session(self, user: User, vhost_name: str) -> Session:
        vhost = self.vhosts.get(vhost_name)
        if vhost is None:
            raise NotAllowed(f"vhost {vhost_name} not found")
        refused = f"access to vhost '{vhost_name}' refused for user '{user.name}'"
        if user.name not in vhost.access.permissions:
            raise NotAllowed(refused)
        limit = vhost.limits.get("max-connections", -1)
        if limit >= 0 and limit <= sum(each.vhost is vhost for _, each in self.sessions()):
            raise NotAllowed(f"{refused}: connection limit ({limit}) is reached")
        limit = user.limits.get("max-connections", -1)
        if limit >= 0 and limit <= sum(each.user == user.name for _, each in self.sessions()):
            raise NotAllowed(
                f"connection refused for user '{user.name}': "
                f"user connection limit ({limit}) is reached"
            )
        return Session(vhost, user.name)

    def sessions(self) -> list[tuple[Client, Session]]:
        return [(client, client.session) for client in self.clients if client.session]

    def enforce_access(self) -> None:
        """Apply changed permissions to those who are already connected."""
        for client, session in self.sessions():
            if session.user in session.vhost.access.permissions:
                client.access_changed()
            else:
                client.disconnect(
                    ConnectionForced(
                        f"user '{session.user}' lost access to vhost '{session.vhost.name}'"
                    )
                )

    def set_alarm(self, name: str, reason: str | None) -> None:
        if reason == self.alarms.get(name):
            return
        if reason is None:
            del self.alarms[name]
            log.warning("%s alarm cleared", name)
        else:
            self.alarms[name] = reason
            log.warning("%s alarm set: publishers are blocked (%s)", name, reason)
        self._announce_alarms()

    def set_short_of_memory(self, is_short: bool) -> None:
        if is_short != self.short_of_memory:
            self.short_of_memory = is_short
            self._announce_alarms()

    def _announce_alarms(self) -> None:
        for client in list(self.clients):
            client.alarms_changed()

    def queues(self) -> list[Queue]:
        return [queue for vhost in self.vhosts.values() for queue in vhost.queues.values()]

    def close(self, reason: str) -> None:
        for vhost in self.vhosts.values():
            vhost.closing = True
        for client in list(self.clients):
            client.disconnect(ConnectionForced(reason))
        for vhost in self.vhosts.values():
            vhost.close()
