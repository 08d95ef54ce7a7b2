"""One running broker: its vhosts, its users, its clients and its alarms."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from leveret.core.auth.identity import Identity
from leveret.core.auth.users import User
from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.clock import Clock
from leveret.core.base.counters import Counters
from leveret.core.base.errors import ConnectionForced, NotAllowed, TooManyConnections
from leveret.core.base.table import Table
from leveret.core.base.tuning import Tuning
from leveret.core.clients import Client
from leveret.core.commons import Commons
from leveret.core.events import administration, traffic
from leveret.core.events.hub import EVENT_EXCHANGE
from leveret.core.log.batch import Snapshot, definition_key
from leveret.core.log.journal import Journal
from leveret.core.log.records import Records
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Holder
from leveret.core.recovery import recover
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.observer import Observer
from leveret.core.session import Session
from leveret.core.vhost import VHOST_KEY, Vhost

# Users and global parameters are stored under a name that no vhost can have.
NODE_SCOPE = ""
_SEEDED_KEY = definition_key("seeded")

log = logging.getLogger("leveret")


class Node(Commons):
    def __init__(
        self,
        clock: Clock,
        tuning: Tuning,
        open_journal: Callable[[str], Journal],
        observer: Observer | None = None,
    ) -> None:
        super().__init__(clock, tuning, observer)
        self._open_journal = open_journal
        self.journal = open_journal(NODE_SCOPE)
        self.vhosts: dict[str, Vhost] = {}
        self.users: dict[str, User] = {}
        self.parameters: dict[str, Any] = {}
        self.seeded = False
        self.clients: dict[Client, None] = {}
        self.default_user = "guest"
        self.is_persistent = False
        self.is_clustered = False
        clock.on_absence = self._excuse_clients

    def _excuse_clients(self, absence: int) -> None:
        """While the broker did not run, nobody could ack a message or use a queue."""
        for holder in [each for vhost in self.vhosts.values() for each in vhost.holders]:
            for delivery in holder.deliveries():
                delivery.time += absence
        for queue in self.queues():
            queue.last_used += absence

    def recover(self, snapshots: dict[str, Snapshot]) -> None:
        for name, snapshot in snapshots.items():
            if VHOST_KEY in snapshot.definitions:
                self.adopt(name, snapshot)
        self.adopt_shared(snapshots.get(NODE_SCOPE, Snapshot()))

    def adopt_shared(self, snapshot: Snapshot) -> None:
        """Take users and parameters as they are stored. Another node may have changed them."""
        records, before, old_name = Records(snapshot), self.users, self.cluster_name()
        self.seeded = bool(records.of("seeded"))
        self.users = {name: User(**record) for (name,), record in records.of("user")}
        self.parameters = {name: record["value"] for (name,), record in records.of("parameter")}
        if self.cluster_name() != old_name:
            self._announce_name()
        # A crash can fall between removing a user and removing their permissions.
        known = set(before).union(*[vhost.access.users() for vhost in self.vhosts.values()])
        for name in known - self.users.keys():
            self._forget_user(name)
        self.enforce_access()

    def adopt(self, name: str, snapshot: Snapshot) -> None:
        recover(self._create_vhost(name), snapshot)
        self._house_events(self.vhosts[name])

    def withdraw(self, name: str, reason: ConnectionForced) -> Vhost | None:
        """Stop serving a vhost."""
        vhost = self.vhosts.pop(name, None)
        if vhost is not None:
            vhost.closing = True
            for client, session in self.sessions() if vhost.open_sessions else []:
                if session.vhost is vhost:
                    client.disconnect(reason)
            vhost.parameters.announce()
            vhost.forget_meters()
            self.past_traffic[NODE_SCOPE].absorb(self.past_traffic.pop(name, Counters()))
            self.courier.flush()
            if self.events.router is vhost.router:
                self.events.router = None
        return vhost

    def mark_seeded(self) -> Ticket:
        self.seeded = True
        return self.journal.topology.define(_SEEDED_KEY, {})

    def pending(self) -> list[Ticket]:
        """Together they cover every change so far, in every vhost."""
        journals = [self.journal, *(vhost.journal for vhost in self.vhosts.values())]
        return [ticket for journal in journals for ticket in journal.pending()]

    # The event exchange. As on RabbitMQ, it is stored like any other.

    def enable_events(self, vhost_name: str) -> None:
        self.events.vhost_name = vhost_name
        if vhost_name in self.vhosts:
            self._house_events(self.vhosts[vhost_name])

    def _house_events(self, vhost: Vhost) -> None:
        if vhost.name == self.events.vhost_name:
            if EVENT_EXCHANGE not in vhost.exchanges:
                vhost.add_exchange(
                    Exchange(vhost.name, EVENT_EXCHANGE, "topic", True, False, True, Table())
                )
            self.events.router = vhost.router

    def disable_events(self) -> None:
        vhost = self.vhosts.get(self.events.vhost_name or "")
        self.events.vhost_name, self.events.router = None, None
        if vhost is not None:
            vhost.delete_exchange(vhost.exchanges[EVENT_EXCHANGE])

    # Vhosts, users and parameters.

    def ensure_vhost(self, name: str) -> Vhost:
        if name not in self.vhosts:
            self._create_vhost(name).save()
            self._house_events(self.vhosts[name])
        return self.vhosts[name]

    def _create_vhost(self, name: str) -> Vhost:
        vhost = self.vhosts[name] = Vhost(name, self, self._open_journal(name))
        return vhost

    def delete_vhost(self, vhost: Vhost, actor: Actor = BROKER) -> Ticket:
        vhost.is_deleted = vhost.journal.is_spent = True
        vhost.announce_end(actor)
        self.withdraw(vhost.name, ConnectionForced(f"vhost '{vhost.name}' is deleted"))
        return vhost.destroy(actor)

    def put_user(self, user: User, actor: Actor = BROKER) -> Ticket:
        administration.user_put(self.events, self.users.get(user.name), user, actor)
        self.users[user.name] = user
        return self.journal.topology.define(definition_key("user", user.name), asdict(user))

    def delete_user(self, name: str, actor: Actor = BROKER) -> list[Ticket | None]:
        del self.users[name]
        administration.user_deleted(self.events, name, actor)
        ticket = self.journal.topology.define(definition_key("user", name), None)
        return [ticket, *self._forget_user(name)]

    def _forget_user(self, name: str) -> list[Ticket | None]:
        for client, session in self.sessions():
            if session.user == name and not session.is_judged_outside:
                client.disconnect(ConnectionForced(f"user '{name}' is deleted"))
        return [vhost.access.forget(name) for vhost in self.vhosts.values()]

    def cluster_name(self) -> str:
        return str(self.parameters.get("cluster_name", self.name))

    def _announce_name(self) -> None:
        """Federation links go by it."""
        for vhost in self.vhosts.values():
            vhost.parameters.announce()

    def set_parameter(self, name: str, value: object, actor: Actor = BROKER) -> Ticket:
        """None removes it."""
        if value != self.parameters.get(name):
            administration.parameter_changed(self.events, name, value, actor)
        if value is None:
            del self.parameters[name]
        else:
            self.parameters[name] = value
        if name == "cluster_name":
            self._announce_name()
        record = None if value is None else {"value": value}
        return self.journal.topology.define(definition_key("parameter", name), record)

    # Clients.

    def open_session(
        self,
        user: Identity | None,
        vhost_name: str,
        actor: Actor,
        address: str = "",
        client_id: str | None = None,
    ) -> Session:
        """Only a link can be without a user, and may then do anything."""
        vhost = self.vhosts.get(vhost_name)
        if vhost is None:
            raise NotAllowed(f"vhost {vhost_name} not found")
        session = Session(vhost, user, actor)
        session.client_id = client_id
        session.require_entry(address)
        if user is not None:
            self._require_room_for(user, vhost)
        vhost.open_sessions += 1
        self.open_sessions[session.user] += 1
        return session

    def _require_room_for(self, user: Identity, vhost: Vhost) -> None:
        refused = f"access to vhost '{vhost.name}' refused for user '{user.name}'"
        limit = vhost.limits.get("max-connections", -1)
        if 0 <= limit <= vhost.open_sessions:
            raise TooManyConnections(f"{refused}: connection limit ({limit}) is reached")
        limit = self.limit_of(user.name, "max-connections")
        if 0 <= limit <= self.open_sessions[user.name]:
            raise TooManyConnections(
                f"connection refused for user '{user.name}': "
                f"user connection limit ({limit}) is reached"
            )

    def close_session(self, session: Session) -> None:
        session.vhost.open_sessions -= 1
        self.open_sessions[session.user] -= 1
        session.close()

    def limit_of(self, user_name: str, limit: str) -> int:
        """Negative if there is none."""
        user = self.users.get(user_name)
        return -1 if user is None else user.limits.get(limit, -1)

    def channel_refusal(self, user_name: str | None) -> str:
        """Why this user may open no further channel, if that is so."""
        limit = self.limit_of(user_name or "", "max-channels")
        if 0 <= limit <= self.open_channels[user_name]:
            return (
                f"number of channels opened for user '{user_name}' has reached "
                f"the maximum allowed user limit of ({limit})"
            )
        limit, churn = self.tuning.max_channels, self.churn
        if limit <= churn["channel_created"] - churn["channel_closed"]:
            return (
                f"number of channels opened on node '{self.name}' has reached "
                f"the maximum allowed limit of ({limit})"
            )
        return ""

    def note_channel_opened(self, session: Session, number: int) -> None:
        self.churn["channel_created"] += 1
        self.open_channels[session.user] += 1
        traffic.channel_created(self.events, session.actor, session.vhost.name, number)

    def note_channel_closed(self, session: Session, number: int, holder: Holder) -> None:
        self.churn["channel_closed"] += 1
        self.open_channels[session.user] -= 1
        traffic.channel_closed(self.events, session.actor, number, len(holder.consumers))
        session.retire(holder.counters)

    def sessions(self) -> list[tuple[Client, Session]]:
        return [(client, client.session) for client in self.clients if client.session]

    def enforce_access(self) -> None:
        """Apply changed tags and permissions to those who are already connected."""
        for client, session in self.sessions():
            if session.identity is None or session.is_judged_outside:
                continue
            user = self.users.get(session.identity.name)
            if user is not None and user.name in session.vhost.access.permissions:
                session.identity = session.identity.retagged(user.tags)
                session.cancel_forbidden_consumers()
            else:
                client.disconnect(
                    ConnectionForced(
                        f"user '{session.user}' lost access to vhost '{session.vhost.name}'"
                    )
                )
        for vhost in self.vhosts.values():
            vhost.access.topics_to_enforce.clear()

    def set_alarm(self, name: str, reason: str | None) -> None:
        if reason == self.alarms.get(name):
            return
        if reason is None:
            del self.alarms[name]
            log.warning("%s alarm cleared", name)
        else:
            self.alarms[name] = reason
            log.warning("%s alarm set: publishers are blocked (%s)", name, reason)
        key = "alarm.cleared" if reason is None else "alarm.set"
        self.events.tell(key, None, {"source": name, "node": self.name})
        for client in list(self.clients):
            client.alarms_changed()

    def set_short_of_memory(self, is_short: bool) -> None:
        if is_short != self.short_of_memory:
            self.short_of_memory = is_short
            for holder in [each for vhost in self.vhosts.values() for each in vhost.holders]:
                holder.short_of_memory = is_short
                holder.resume_stalled()

    def queues(self) -> list[Queue]:
        return [queue for vhost in self.vhosts.values() for queue in vhost.queues.values()]

    def count_queues(self) -> int:
        return sum([len(vhost.queues) for vhost in self.vhosts.values()])

    def count_pinned_bytes(self) -> int:
        annexes = [annex for vhost in self.vhosts.values() for annex in vhost.annexes.values()]
        return sum([annex.pinned_bytes() for annex in annexes])

    def count_exchanges(self) -> int:
        """Without the bridge to Redis, which RabbitMQ does not have."""
        return sum([len(vhost.exchanges) - 1 for vhost in self.vhosts.values()])

    def close(self, reason: str) -> None:
        for vhost in self.vhosts.values():
            vhost.closing = True
        for client in list(self.clients):
            client.disconnect(ConnectionForced(reason))
        self.courier.flush()
        self.events.vhost_name, self.events.router = None, None
        self.events.logbook.flush()
        self.archive.log.flush()
        for vhost in self.vhosts.values():
            vhost.close()
