"""One virtual host's topology, and the record of it in the store. Sessions check who may ask."""

from collections import Counter
from functools import partial

from leveret.core.auth.access import Access
from leveret.core.base.clock import Clock
from leveret.core.base.counters import Counters
from leveret.core.base.errors import NotFound
from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.core.base.tuning import Tuning
from leveret.core.keys.database import DATABASES, Database, Key
from leveret.core.keys.pubsub import BridgeMatcher, PubSub
from leveret.core.log.batch import Record, StoredLog
from leveret.core.log.budget import Budget
from leveret.core.log.journal import Journal, definition_key
from leveret.core.log.log import Log
from leveret.core.queues.arguments import QUEUE_TYPES
from leveret.core.queues.classic import ClassicQueue
from leveret.core.queues.policies import Policies
from leveret.core.queues.queue import Queue
from leveret.core.queues.quorum import QuorumQueue
from leveret.core.queues.stream import StreamQueue
from leveret.core.routing.delayed import DelayedMessages
from leveret.core.routing.destination import Binding, Destination, describe
from leveret.core.routing.exchange import BRIDGE, BUILT_IN, DELAYED, Exchange
from leveret.core.routing.router import Router, Unroutable

VHOST_KEY = definition_key("vhost")


class Vhost:
    def __init__(
        self, name: str, clock: Clock, journal: Journal, budget: Budget, tuning: Tuning
    ) -> None:
        self.name = name
        self.clock = clock
        self.journal = journal
        self.budget = budget
        self.tuning = tuning
        self.exchanges: dict[str, Exchange] = {}
        self.queues: dict[str, Queue] = {}
        self.router = Router(self.exchanges, self.queues)
        self.access = Access(journal)
        self.policies = Policies(journal)
        self.description = ""
        self.tags: list[str] = []
        self.default_queue_type = tuning.default_queue_type
        self.limits: dict[str, int] = {}
        self.closing = False
        self.churn: Counter[str] = Counter()
        self.deleted_queues = {queue_type: Counters() for queue_type in QUEUE_TYPES}
        for exchange_name, exchange_type in BUILT_IN.items():
            if exchange_name == "amq.rabbitmq.log" and name != "/":
                continue
            internal = exchange_name.startswith("amq.rabbitmq.")
            self.exchanges[exchange_name] = Exchange(
                name, exchange_name, exchange_type, True, False, internal, Table()
            )
        self.databases = [Database(number, clock, journal, budget) for number in range(DATABASES)]
        self.pubsub = PubSub(name)
        self.exchanges[BRIDGE].matcher = BridgeMatcher(self.pubsub)
        self.serves_redis = False

    def listed_exchanges(self) -> list[Exchange]:
        """Tools that expect RabbitMQ's exchanges do not see the bridge until it is in use."""
        bridge = self.exchanges[BRIDGE]
        hidden = None if self.serves_redis or bridge.bindings or bridge.incoming else bridge
        return [
            self.exchanges[name]
            for name in sorted(self.exchanges)
            if self.exchanges[name] is not hidden
        ]

    def keys(self) -> list[Key]:
        return [key for database in self.databases for key in database.keys.values()]

    def flush_keys(self) -> None:
        for database in self.databases:
            database.flush()

    def save(self) -> None:
        """Store the description, tags, default queue type and limits."""
        record: Record = {
            "description": self.description,
            "tags": list(self.tags),
            "default_queue_type": self.default_queue_type,
            "limits": dict(self.limits),
        }
        self.journal.define(VHOST_KEY, record)

    def exchange(self, name: str) -> Exchange:
        try:
            return self.exchanges[name]
        except KeyError:
            raise NotFound(f"no {describe('exchange', name, self.name)}") from None

    def queue(self, name: str) -> Queue:
        try:
            return self.queues[name]
        except KeyError:
            raise NotFound(f"no {describe('queue', name, self.name)}") from None

    def add_exchange(self, exchange: Exchange, delays: StoredLog | None = None) -> None:
        self.exchanges[exchange.name] = exchange
        exchange.configure(self.policies.effective(exchange.name, None))
        if exchange.type == DELAYED:
            owner = exchange.key if exchange.durable else ""
            log = Log.recover(self.journal, delays) if delays else Log(self.journal, owner, 0)
            release = partial(self._release, exchange)
            exchange.delayed = DelayedMessages(log, self.clock, self.budget, release)
        if exchange.durable:
            record: Record = {
                "type": exchange.type,
                "auto_delete": exchange.auto_delete,
                "internal": exchange.internal,
                "arguments": exchange.arguments.encode().hex(),
            }
            self.journal.define(exchange.key, record)

    def delete_exchange(self, exchange: Exchange) -> None:
        doomed = [exchange]  # Auto-delete exchanges can form a chain of any length.
        while doomed:
            exchange = doomed.pop()
            if exchange.deleted:
                continue
            exchange.deleted = True
            for binding in dict.fromkeys([*exchange.bindings.values(), *exchange.incoming]):
                source = self._remove_binding(binding)
                if source.auto_delete and not source.bindings:
                    doomed.append(source)
            del self.exchanges[exchange.name]
            if exchange.delayed is not None:
                exchange.delayed.destroy()
            if exchange.durable:
                self.journal.define(exchange.key, None)

    def add_queue(self, name: str, durable: bool, auto_delete: bool, arguments: Table) -> Queue:
        queue_type = arguments.text("x-queue-type")
        queue: Queue
        if queue_type == "quorum":
            queue = QuorumQueue(self, name, arguments)
        elif queue_type == "stream":
            queue = StreamQueue(self, name, arguments)
        else:
            queue = ClassicQueue(self, name, durable, auto_delete, arguments)
        self.queues[name] = queue
        self.churn["queue_created"] += 1
        queue.configure(self.policies.effective(name, queue.type))
        if durable:
            record: Record = {"auto_delete": auto_delete, "arguments": arguments.encode().hex()}
            self.journal.define(queue.key, record)
        return queue

    def delete_queue(self, queue: Queue) -> None:
        if queue.deleted:
            return
        del self.queues[queue.name]
        self.churn["queue_deleted"] += 1
        self.deleted_queues[queue.type].absorb(queue.counters)
        for binding in list(queue.incoming):
            self.unbind(binding)
        queue.destroy()
        if queue.durable:
            self.journal.define(queue.key, None)

    def bind(self, source: Exchange, destination: Destination, key: str, arguments: Table) -> None:
        binding = Binding(source.name, destination, key, arguments)
        if binding.identity not in source.bindings:
            source.add_binding(binding)
            if source.durable and destination.durable:
                self.journal.define(definition_key("binding", *binding.identity), {})

    def unbind(self, binding: Binding) -> None:
        source = self._remove_binding(binding)
        if source.auto_delete and not source.bindings:
            self.delete_exchange(source)

    def apply_policies(self) -> None:
        for exchange in self.exchanges.values():
            if exchange.name:
                exchange.configure(self.policies.effective(exchange.name, None))
        for queue in list(self.queues.values()):
            queue.configure(self.policies.effective(queue.name, queue.type))

    def note_unroutable(self, message: Message) -> None:
        self.router.unroutable.append(Unroutable(message, self.clock.now()))

    def forget_transient(self) -> None:
        """Keep only what a store would. For a broker that has none, and no clients just now."""
        self.closing = False
        # A restart does not set off auto-delete, so bindings go without `unbind`.
        for destination in [*self.queues.values(), *self.exchanges.values()]:
            for binding in list(destination.incoming):
                if not (destination.durable and self.exchanges[binding.source].durable):
                    self._remove_binding(binding)
        for queue in list(self.queues.values()):
            if queue.durable:
                queue.forget_transient()
            else:
                self.delete_queue(queue)
        for exchange in list(self.exchanges.values()):
            if not exchange.durable:
                self.delete_exchange(exchange)

    def is_all_durable(self) -> bool:
        """Whether a restart would lose nothing."""
        queues = self.queues.values()
        lanes = [
            lane for queue in queues if isinstance(queue, ClassicQueue) for lane in queue.lanes
        ]
        return all(
            [each.durable for each in [*queues, *self.exchanges.values()]]
            + [lane.count == lane.log.durable_count for lane in lanes]
        )

    def close(self) -> None:
        for queue in self.queues.values():
            queue.close()

    def destroy(self) -> None:
        self.flush_keys()
        for queue in list(self.queues.values()):
            self.delete_queue(queue)
        for exchange in list(self.exchanges.values()):
            self.delete_exchange(exchange)
        for policy in list(self.policies.by_name.values()):
            self.policies.remove(policy)
        for user in self.access.users():
            self.access.forget(user)
        self.journal.define(VHOST_KEY, None)

    def _remove_binding(self, binding: Binding) -> Exchange:
        source = self.exchanges[binding.source]
        source.remove_binding(binding)
        if source.durable and binding.destination.durable:
            self.journal.define(definition_key("binding", *binding.identity), None)
        return source

    def _release(self, exchange: Exchange, message: Message) -> None:
        destinations = self.router.route(exchange, message)
        if not destinations:
            self.note_unroutable(message)
        for destination in destinations:
            self.router.forward(message, destination)
