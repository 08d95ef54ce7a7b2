"""One virtual host's topology, and the record of it in the store. Sessions check who may ask."""

from collections.abc import Iterator
from functools import partial

from leveret.core.auth.access import Access
from leveret.core.base.errors import NotFound
from leveret.core.base.exits import DELETED
from leveret.core.base.scheduler import Chores
from leveret.core.base.table import Table
from leveret.core.bindings import Bindings
from leveret.core.commons import Commons
from leveret.core.history.history import History
from leveret.core.keys.database import DATABASES, Database, Key
from leveret.core.keys.keyspace import Keyspace
from leveret.core.keys.pubsub import BridgeMatcher, PubSub
from leveret.core.log.batch import Record, StoredLog, definition_key
from leveret.core.log.journal import Journal
from leveret.core.log.ticket import Ticket
from leveret.core.queues.context import Context
from leveret.core.queues.policies import Policies
from leveret.core.queues.queue import Queue
from leveret.core.queues.types import build_queue
from leveret.core.queues.unacked import Holder
from leveret.core.routing.delayed import DelayedMessages
from leveret.core.routing.destination import describe
from leveret.core.routing.exchange import BRIDGE, BUILT_IN, DELAYED, Exchange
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
        self.queues: dict[str, Queue] = {}
        self.holders: dict[Holder, None] = {}
        self.access = Access(journal.topology)
        self.policies = Policies(journal.topology)
        self.description = ""
        self.tags: list[str] = []
        self.default_queue_type = commons.tuning.default_queue_type
        self.limits: dict[str, int] = {}
        self.is_protected = False  # From deletion.
        self.open_sessions = 0
        self.closing = False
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
        self.keyspace = Keyspace(journal, commons.budget)
        self.databases = [Database(number, self.keyspace) for number in range(DATABASES)]
        self.pubsub = PubSub(name, self.history)
        self.exchanges[BRIDGE].matcher = BridgeMatcher(self.pubsub)
        self.serves_redis = False

    # The vhost itself.

    def save(self) -> Ticket:
        """Store the description, tags, default queue type, limits and protection."""
        record: Record = {
            "description": self.description,
            "tags": list(self.tags),
            "default_queue_type": self.default_queue_type,
            "limits": dict(self.limits),
            "protected": self.is_protected,
        }
        return self._track.define(VHOST_KEY, record)

    def recover(self, record: Record) -> None:
        self.description, self.tags = record["description"], record["tags"]
        self.default_queue_type, self.limits = record["default_queue_type"], record["limits"]
        self.is_protected = record.get("protected", False)

    def apply_policies(self) -> Ticket:
        """The ticket is done when they hold for every queue, which for a few is at once."""
        applied = Ticket()
        self._chores.add(self._configure_all(applied))
        return applied

    def _configure_all(self, applied: Ticket) -> Iterator[None]:
        for exchange in list(self.exchanges.values()):
            if exchange.name:
                exchange.configure(self.policies.effective(exchange.name, None))
            yield None
        for queue in list(self.queues.values()):
            if not queue.deleted:
                queue.configure()
            yield None
        for holder in list(self.holders):
            holder.review_deadlines()
            yield None
        self.router.changed()
        applied.resolve(True)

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

    def destroy(self) -> Ticket:
        self.flush_keys()
        self.keyspace.destroy()
        for queue in list(self.queues.values()):
            self.delete_queue(queue)
        for exchange in list(self.exchanges.values()):
            self.delete_exchange(exchange)
        self.bindings.sweeps.finish()
        for policy in list(self.policies.by_name.values()):
            self.policies.remove(policy)
        for user in self.access.users():
            self.access.forget(user)
        self.history.clear()
        self._track.define(VHOST_KEY, None)
        return self.journal.entangle()

    # Redis's keys.

    def keys(self) -> list[Key]:
        return [key for database in self.databases for key in database.keys.values()]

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

    def add_exchange(self, exchange: Exchange) -> None:
        exchange.generation = self.bindings.new_generation()
        self.install_exchange(exchange, [])
        if exchange.durable:
            self._track.define(exchange.key, exchange.record())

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

    def delete_exchange(self, exchange: Exchange) -> Ticket | None:
        if exchange.deleted:
            return None
        exchange.deleted = True
        del self.exchanges[exchange.name]
        self.commons.meters.forget(exchange.counters)
        if exchange.delayed is not None:
            self.history.sweep(DELETED, exchange.place, None)
            exchange.delayed.destroy()
        ticket = self.bindings.remove_all([*exchange.bindings.values(), *exchange.incoming])
        self.router.changed()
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
        return queue

    def delete_queue(self, queue: Queue) -> Ticket | None:
        if queue.deleted:
            return None
        del self.queues[queue.name], self.router.named[queue.name]
        self.churn["queue_deleted"] += 1
        self.commons.meters.forget(queue.counters)
        if queue.total():
            self.history.sweep(DELETED, queue.place, None)
        queue.destroy()
        ticket = self.bindings.remove_all(list(queue.incoming))
        self.router.changed()
        return self._track.define(queue.key, None) if queue.durable else ticket

    def _delete_unused(self, name: str) -> None:
        if not self.closing:
            self.delete_queue(self.queues[name])
