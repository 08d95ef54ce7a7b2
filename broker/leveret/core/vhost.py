"""One virtual host's topology, and the record of it in the store. Sessions check who may ask."""

from collections.abc import Callable, Iterator
from functools import partial

from leveret.core.annex import Annex
from leveret.core.auth.access import Access
from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.errors import NotFound
from leveret.core.base.exits import DELETED, PURGED
from leveret.core.base.scheduler import Chores
from leveret.core.base.table import Table
from leveret.core.base.text import counted
from leveret.core.bindings import Bindings
from leveret.core.commons import Commons
from leveret.core.events import administration, resources
from leveret.core.history.history import History
from leveret.core.keys.database import DATABASES, Database, Key
from leveret.core.keys.keyspace import Keyspace
from leveret.core.keys.pubsub import BridgeMatcher, PubSub
from leveret.core.log.batch import Record, StoredLog, definition_key
from leveret.core.log.journal import Journal
from leveret.core.log.ticket import Ticket
from leveret.core.parameters import Parameters
from leveret.core.queues.context import Context
from leveret.core.queues.policies import Policies, Policy
from leveret.core.queues.queue import Queue
from leveret.core.queues.types import build_queue
from leveret.core.queues.unacked import Holder
from leveret.core.routing.delayed import DelayedMessages
from leveret.core.routing.destination import describe
from leveret.core.routing.exchange import BRIDGE, BUILT_IN, DELAYED, Exchange
from leveret.core.routing.firehose import Firehose
from leveret.core.routing.router import Router

VHOST_KEY = definition_key("vhost")


class Vhost:
    def __init__(self, name: str, commons: Commons, journal: Journal) -> None:
        self.name = name
        self.commons = commons
        self.journal = journal
        self.history = History(commons.archive, name)
        self.router = Router(commons.clock, commons.observer, self.history)
        self.exchanges = self.router.exchanges
        self.events = commons.events
        self.firehose = Firehose(name, self.router, commons.courier, commons.current_name)
        self.queues: dict[str, Queue] = {}
        self.holders: dict[Holder, None] = {}
        self.access = Access(journal.topology)
        self.policies = Policies(journal.topology)
        self.parameters = Parameters(name, journal.topology, self.events, commons.interpreter)
        self.description = ""
        self.tags: list[str] = []
        self.default_queue_type = commons.tuning.default_queue_type
        self.limits: dict[str, int] = {}
        self.is_protected = False  # From deletion.
        self.annexes: dict[str, Annex] = {}
        self.open_sessions = 0
        self.exchanges_deleted = 0
        self.closing = False
        self.is_deleted = False  # Otherwise one that is closing lives on, later or elsewhere.
        # Told of an exchange or a queue that has come or gone, or whose policy may have changed.
        self.on_change: Callable[[Exchange | Queue], None] | None = None
        self.churn = commons.churn
        journal.entries = commons.meters.entries
        self._track = journal.topology
        self.bindings = Bindings(self.router, self._track, commons.scheduler, self.delete_exchange)
        self._chores = Chores(commons.scheduler)
        self._context = Context(
            name, commons.scheduler, journal, commons.budget, self.router, self.policies,
            commons.observer, self.history, commons.notices, commons.tuning.consumer_timeout,
            self._delete_unused, commons.meters,
        )  # fmt: skip
        for exchange_name, exchange_type in BUILT_IN.items():
            if exchange_name == "amq.rabbitmq.log" and name != "/":
                continue
            internal = exchange_name.startswith("amq.rabbitmq.")
            self.exchanges[exchange_name] = Exchange(
                name, exchange_name, exchange_type, True, False, internal, Table()
            )
        self.pubsub = PubSub(name, self.history)
        self.keyspace = Keyspace(journal, commons.budget, self.pubsub)
        self.keyspace.notifier.letters = commons.tuning.keyspace_events
        self.databases = [Database(number, self.keyspace) for number in range(DATABASES)]
        self.exchanges[BRIDGE].matcher = BridgeMatcher(self.pubsub)
        self.serves_redis = False

    # The vhost itself.

    def save(self) -> Ticket:
        """Store the description, tags, default queue type, limits and protection."""
        return self._track.define(VHOST_KEY, self.record())

    def record(self) -> Record:
        return {
            "description": self.description,
            "tags": list(self.tags),
            "default_queue_type": self.default_queue_type,
            "limits": dict(self.limits),
            "protected": self.is_protected,
        }

    def recover(self, record: Record) -> None:
        self.description, self.tags = record["description"], record["tags"]
        self.default_queue_type, self.limits = record["default_queue_type"], record["limits"]
        self.is_protected = record.get("protected", False)

    def announce(self, actor: Actor, *, is_new: bool) -> None:
        """Tell of its settings, once they are made."""
        for exchange in self.listed_exchanges() if is_new else []:
            self._announce_exchange(exchange, actor)
        how = "created" if is_new else "updated"
        administration.vhost_saved(
            self.events, how, self.name, self.record(), self.firehose.is_on, actor
        )

    def set_limits(self, limits: dict[str, int], actor: Actor) -> Ticket:
        if limits != self.limits:
            administration.vhost_limited(self.events, self.name, limits, actor)
        self.limits = limits
        return self.save()

    def set_tracing(self, is_on: bool, actor: Actor) -> None:
        """As on RabbitMQ, it is not stored."""
        if is_on != self.firehose.is_on:
            self.firehose.is_on = is_on
            verb = "started" if is_on else "stopped"
            self.events.audit(actor, f"{verb} tracing in vhost {self.name!r}")

    def change_policy(self, policy: Policy, actor: Actor, *, is_set: bool) -> Ticket:
        """The caller then calls `apply_policies`."""
        ticket = self.policies.put(policy) if is_set else self.policies.remove(policy)
        if self.events.is_heard():
            queues = list(self.queues.values())
            self._chores.add(
                administration.queues_affected(self.events, queues, policy, is_set, actor)
            )
        administration.policy_changed(self.events, self.name, policy, is_set, actor)
        return ticket

    def apply_policies(self) -> Ticket:
        """The ticket is done when they hold for every queue, which for a few is at once."""
        applied = Ticket()
        self._chores.add(self._configure_all(applied))
        return applied

    def _configure_all(self, applied: Ticket) -> Iterator[None]:
        for exchange in list(self.exchanges.values()):
            if exchange.name:
                exchange.configure(self.policies.effective(exchange.name, None))
                self._changed(exchange)
            yield None
        for queue in list(self.queues.values()):
            if not queue.deleted:
                queue.configure()
                self._changed(queue)
            yield None
        for holder in list(self.holders):
            holder.review_deadlines()
            yield None
        self.router.changed()
        applied.resolve(True)

    def _changed(self, resource: Exchange | Queue) -> None:
        if self.on_change is not None:
            self.on_change(resource)

    def is_all_durable(self) -> bool:
        """Whether a restart would lose nothing."""
        return all(exchange.durable for exchange in self.exchanges.values()) and all(
            q.durable and q.total() == q.persistent().count for q in self.queues.values()
        )

    def close(self) -> None:
        for queue in self.queues.values():
            queue.close()

    def forget_meters(self) -> None:
        for each in [*self.exchanges.values(), *self.queues.values()]:
            self.commons.meters.forget(each.counters)

    def announce_end(self, actor: Actor) -> None:
        """One line in the log stands for all that it holds. The event exchange hears of each."""
        events, queues = self.events, list(self.queues.values())
        held = counted(sum([queue.total() for queue in queues]), "message")
        held = f"{counted(len(queues), 'queue')} and {held}"
        events.audit(actor, f"deleted vhost {self.name!r}, with {held}")
        if events.is_heard():
            for user in self.access.permissions:
                events.tell("permission.deleted", actor, {"user": user, "vhost": self.name})
            for queue in queues:
                events.tell("queue.deleted", actor, resources.identify(queue))
            for exchange in self.listed_exchanges():
                events.tell("exchange.deleted", actor, {"name": exchange.name, "vhost": self.name})
            events.tell("vhost.deleted", actor, {"name": self.name})
            events.tell("vhost.down", BROKER, {"name": self.name, "node": self.commons.name})

    def destroy(self, actor: Actor = BROKER) -> Ticket:
        for annex in self.annexes.values():
            annex.destroy()
        self.flush_keys()
        self.keyspace.destroy()
        for queue in list(self.queues.values()):
            self.delete_queue(queue, actor)
        for exchange in list(self.exchanges.values()):
            self.delete_exchange(exchange)
        self.bindings.sweeps.finish()
        for policy in list(self.policies.by_name.values()):
            self.policies.remove(policy)
        for user in self.access.users():
            self.access.forget(user)
        self.parameters.destroy()
        self.history.clear()
        self._track.define(VHOST_KEY, None)
        return self.journal.entangle()

    # Redis's keys.

    def keys(self) -> list[Key]:
        found: list[Key] = []
        for database in self.databases:
            found.extend(database.keys.values())
        return found

    def count_keys(self) -> int:
        return sum([len(database.keys) for database in self.databases])

    def flush_keys(self) -> None:
        for database in self.databases:
            database.flush()

    # Exchanges.

    def exchange(self, name: str) -> Exchange:
        try:
            return self.exchanges[name]
        except KeyError:
            raise NotFound(f"no {describe('exchange', name, self.name)}") from None

    def listed_exchanges(self) -> list[Exchange]:
        """Tools that expect RabbitMQ's exchanges do not see the bridge until it is in use."""
        bridge = self.exchanges[BRIDGE]
        hidden = None if self.serves_redis or bridge.bindings or bridge.incoming else bridge
        return [
            self.exchanges[name]
            for name in sorted(self.exchanges)
            if self.exchanges[name] is not hidden
        ]

    def add_exchange(self, exchange: Exchange, actor: Actor = BROKER) -> None:
        exchange.generation = self.bindings.new_generation()
        self.install_exchange(exchange, [])
        if exchange.durable:
            self._track.define(exchange.key, exchange.record())
        self._announce_exchange(exchange, actor)

    def _announce_exchange(self, exchange: Exchange, actor: Actor) -> None:
        if self.events.is_heard():
            policy = self.policies.applied(exchange.name, None, operator=False)
            name = "" if policy is None else policy.name
            resources.exchange_created(self.events, self.name, exchange, name, actor)

    def install_exchange(self, exchange: Exchange, logs: list[StoredLog]) -> None:
        self.exchanges[exchange.name] = exchange
        exchange.configure(self.policies.effective(exchange.name, None))
        if exchange.type == DELAYED:
            exchange.delayed = DelayedMessages(
                self.journal, self.commons.budget, exchange.key if exchange.durable else "", logs,
                self.commons.observer, self.history, exchange.place,
                partial(self.router.release, exchange),
            )  # fmt: skip
        self.router.changed()
        self._changed(exchange)

    def delete_exchange(self, exchange: Exchange, actor: Actor = BROKER) -> Ticket | None:
        if exchange.deleted:
            return None
        if not self.closing:
            resources.exchange_deleted(self.events, self.name, exchange, actor)
        exchange.deleted = True
        self.exchanges_deleted += 1
        del self.exchanges[exchange.name]
        self.commons.meters.forget(exchange.counters)
        if exchange.delayed is not None:
            self.history.sweep(DELETED, exchange.place, actor)
            exchange.delayed.destroy()
        ticket = self.bindings.remove_all([*exchange.bindings.values(), *exchange.incoming])
        self.router.changed()
        self._changed(exchange)
        return self._track.define(exchange.key, None) if exchange.durable else ticket

    # Queues.

    def queue(self, name: str) -> Queue:
        try:
            return self.queues[name]
        except KeyError:
            raise NotFound(f"no {describe('queue', name, self.name)}") from None

    def add_queue(self, name: str, durable: bool, auto_delete: bool, arguments: Table) -> Queue:
        queue = self.install_queue(name, durable, auto_delete, arguments)
        queue.generation = self.bindings.new_generation()
        if durable:
            self._track.define(queue.key, queue.record())
        return queue

    def install_queue(self, name: str, durable: bool, auto_delete: bool, arguments: Table) -> Queue:
        queue = build_queue(self._context, name, durable, auto_delete, arguments)
        self.queues[name] = self.router.named[name] = queue
        self.churn["queue_created"] += 1
        self.router.changed()
        self._changed(queue)
        return queue

    def purge_queue(self, queue: Queue, actor: Actor) -> int:
        count = queue.purge()
        if count:
            self.history.sweep(PURGED, queue.place, actor)
        resources.queue_purged(self.events, queue, count, actor)
        return count

    def delete_queue(self, queue: Queue, actor: Actor = BROKER) -> Ticket | None:
        if queue.deleted:
            return None
        if not self.closing:
            queue.cancel_consumers()
            resources.queue_deleted(self.events, queue, actor)
        del self.queues[queue.name], self.router.named[queue.name]
        self.churn["queue_deleted"] += 1
        self.commons.meters.forget(queue.counters)
        if queue.total():
            self.history.sweep(DELETED, queue.place, actor)
        queue.destroy()
        ticket = self.bindings.remove_all(list(queue.incoming))
        self.router.changed()
        self._changed(queue)
        return self._track.define(queue.key, None) if queue.durable else ticket

    def _delete_unused(self, name: str) -> None:
        if not self.closing:
            self.delete_queue(self.queues[name])
