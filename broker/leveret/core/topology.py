"""One user's declarations in one vhost, with RabbitMQ's checks in RabbitMQ's order."""

from functools import partial

from leveret.core.auth.identity import Identity
from leveret.core.auth.rights import Rights
from leveret.core.auth.verdicts import ask_together
from leveret.core.base.actor import Actor
from leveret.core.base.errors import (
    AccessRefused,
    InternalError,
    InvalidProperty,
    PreconditionFailed,
    QueueLimitReached,
    ResourceLocked,
)
from leveret.core.base.table import Table
from leveret.core.base.text import unique_name
from leveret.core.base.tuning import UNLIMITED
from leveret.core.events import resources
from leveret.core.log.batch import definition_key
from leveret.core.log.ticket import Ticket
from leveret.core.queues import arguments as rules
from leveret.core.queues.queue import Queue
from leveret.core.routing.destination import Binding, Destination, describe
from leveret.core.routing.exchange import UPSTREAM, Exchange, check_type
from leveret.core.routing.matchers.upstream import MAX_HOPS
from leveret.core.vhost import Vhost

_COMPARED_WHEN_RELAXED = [
    "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-expires", "x-max-length",
    "x-max-length-bytes", "x-single-active-consumer", "x-message-ttl",
]  # fmt: skip


def _clean(name: str) -> str:
    return name.replace("\n", "").replace("\r", "")


class Topology(Rights):
    """A request that changes nothing still gets a ticket, if the same change is not stored yet."""

    def __init__(self, vhost: Vhost, identity: Identity | None, actor: Actor) -> None:
        super().__init__(vhost.commons.court, vhost.access, vhost.name, identity)
        self.actor = actor
        self.vhost = vhost
        self._track = vhost.journal.topology
        self._tuning = vhost.commons.tuning
        self._exclusive_queues: list[Queue] = []
        self._spare_name = ""
        self.heeds_queue_limit = True  # The vhost's own.

    # Exchanges.

    def find_exchange(self, name: str) -> Exchange:
        _refuse_default(_clean(name))
        return self.vhost.exchange(_clean(name))

    def declare_exchange(
        self,
        name: str,
        type: str,
        durable: bool,
        auto_delete: bool,
        internal: bool,
        arguments: Table,
    ) -> Ticket | None:
        check_type(type)
        name = _clean(name)
        _refuse_default(name)
        self.require("configure", "exchange", name)
        exchange = self.vhost.exchanges.get(name)
        if exchange is None:
            _refuse_reserved("exchange", name)
            self._check_new_exchange(name, type)
            self._check_exchange_argument(arguments, "alternate-exchange", "exchange", name)
            exchange = Exchange(
                self.vhost.name, name, type, durable, auto_delete, internal, arguments
            )
            self.vhost.add_exchange(exchange, self.actor)
        label = exchange.label
        rules.require_same("type", type, exchange.type, label)
        rules.require_same("durable", durable, exchange.durable, label)
        rules.require_same("auto_delete", auto_delete, exchange.auto_delete, label)
        rules.require_same("internal", internal, exchange.internal, label)
        compared = [MAX_HOPS if type == UPSTREAM else "alternate-exchange"]
        rules.require_same_arguments(arguments, exchange.arguments, compared, label)
        return self._track.ticket_for(exchange.key)

    def _check_new_exchange(self, name: str, type: str) -> None:
        vhost, limit = self.vhost, self._tuning.max_exchanges
        self.require_room(len(vhost.exchanges), "exchanges in a vhost")
        if limit != UNLIMITED and vhost.commons.count_exchanges() >= limit:
            label = describe("exchange", name, vhost.name)
            raise PreconditionFailed(
                f"cannot declare {label}: exchange limit of {limit} is reached"
            )
        if type in self._tuning.disabled:
            raise PreconditionFailed(f"{type} exchange is disabled by configuration")

    def delete_exchange(self, name: str, if_unused: bool) -> Ticket | None:
        name = _clean(name)
        _refuse_default(name)
        if name.startswith("amq."):
            label = describe("exchange", name, self.vhost.name)
            raise AccessRefused(f"deletion of system {label} not allowed")
        self.require("configure", "exchange", name)
        exchange = self.vhost.exchanges.get(name)
        if exchange is not None:
            if if_unused and exchange.bindings:
                raise PreconditionFailed(f"{exchange.label} in use")
            return self.vhost.delete_exchange(exchange, self.actor)
        return self._track.ticket_for(definition_key("exchange", name))

    def _check_exchange_argument(self, arguments: Table, key: str, kind: str, name: str) -> None:
        """Whoever names an exchange for overflow must be allowed to move messages there."""
        target = rules.exchange_named_by(arguments, key, describe(kind, name, self.vhost.name))
        if target is not None:
            self.require("read", kind, name)
            self.require("write", "exchange", target)

    # Queues.

    def find_queue(self, name: str) -> Queue:
        return self._unlocked(self.vhost.queue(_clean(name)))

    def readable_queue(self, name: str) -> Queue:
        self.require("read", "queue", name)
        return self._unlocked(self.vhost.queue(name))

    def declare_queue(
        self,
        name: str,
        durable: bool,
        exclusive: bool,
        auto_delete: bool,
        arguments: Table,
        prefix: str = "amq.gen-",
    ) -> tuple[Queue, Ticket | None]:
        """Without a name it gets one that begins with `prefix`."""
        durable = durable and not exclusive
        if "x-queue-type" not in arguments:
            replicable = durable and not auto_delete
            arguments.set(
                "x-queue-type", self.vhost.default_queue_type if replicable else "classic"
            )
        name = _clean(name)
        if name:
            _refuse_reserved("queue", name)
        elif (queue_type := arguments.text("x-queue-type")) in ("quorum", "stream"):
            raise PreconditionFailed(f"Cannot declare a server-named queue of type {queue_type}")
        else:
            name = self.unused_name(prefix)
        self.require("configure", "queue", name)
        queue = self.vhost.queues.get(name)
        if queue is None:
            self._check_exchange_argument(arguments, "x-dead-letter-exchange", "queue", name)
        self.vhost.churn["queue_declared"] += 1
        if queue is None:
            queue = self._create_queue(name, durable, exclusive, auto_delete, arguments)
            self.use_name(name)
            return queue, self._track.ticket_for(queue.key)
        if queue.owner is not (self if exclusive else None):
            raise _locked(queue)
        types = queue.type, arguments.text("x-queue-type")
        if self._tuning.relaxed_redeclaration and types == ("quorum", "classic"):
            compared = _COMPARED_WHEN_RELAXED
        else:
            rules.require_same("durable", durable, queue.durable, queue.label)
            rules.require_same("auto_delete", auto_delete, queue.auto_delete, queue.label)
            compared = rules.compared_arguments(queue.type)
        rules.require_same_arguments(arguments, queue.arguments, compared, queue.label)
        queue.touch()
        return queue, self._track.ticket_for(queue.key)

    def unused_name(self, prefix: str = "amq.gen-") -> str:
        """The same until it is used, so that a request which is begun again asks the same."""
        self._spare_name = self._spare_name or unique_name("")
        return prefix + self._spare_name

    def use_name(self, name: str) -> None:
        if name.endswith(self._spare_name):
            self._spare_name = ""

    def foresee_subscribing(self, name: str, source: str = "", key: str = "") -> None:
        """Raises Undecided now, rather than between declaring a queue, binding and reading it."""
        if self.is_judged_outside:
            name, source = _clean(name), _clean(source)
            checks = [partial(self.require, each, "queue", name) for each in ("configure", "read")]
            if source:
                checks.append(partial(self.require_binding, source, "queue", name, key))
            ask_together(checks)

    def _create_queue(
        self, name: str, durable: bool, exclusive: bool, auto_delete: bool, arguments: Table
    ) -> Queue:
        vhost = self.vhost
        label = describe("queue", name, vhost.name)
        queue_type = rules.check_queue_arguments(arguments, label)
        if self._tuning.disabled:
            self._check_features(name, queue_type, durable or exclusive, arguments)
        self._require_room_for_queue(name)
        if queue_type != "classic" and (auto_delete or not durable):
            flaw = (
                "auto-delete" if auto_delete else "exclusive-owner" if exclusive else "non-durable"
            )
            raise InvalidProperty(f"invalid property '{flaw}' for {label}")
        queue = vhost.add_queue(name, durable, auto_delete, arguments)
        if exclusive:
            queue.owner = self
            self._remember_exclusive(queue)
        resources.queue_created(vhost.events, queue, self.actor)
        return queue

    def _check_features(self, name: str, queue_type: str, is_kept: bool, arguments: Table) -> None:
        disabled = self._tuning.disabled
        if queue_type in disabled:
            label = describe("queue", name, self.vhost.name)
            raise InternalError(
                f"Cannot declare a queue '{label}' of type '{queue_type}': "
                "the queue type is disabled by configuration"
            )
        for feature, is_used in (
            ("queue_master_locator", "x-queue-master-locator" in arguments),
            ("transient_nonexcl_queues", not is_kept),
        ):
            if is_used and feature in disabled:
                raise InternalError(
                    f"Feature `{feature}` is deprecated.\n"
                    "Its use is not permitted per the configuration."
                )

    def _require_room_for_queue(self, name: str) -> None:
        vhost, tuning = self.vhost, self._tuning
        limit = vhost.limits.get("max-queues", -1) if self.heeds_queue_limit else -1
        limit = tuning.max_objects if limit < 0 else limit
        if limit <= len(vhost.queues):
            reached = f"vhost '{vhost.name}' ({limit})"
        elif tuning.max_queues != UNLIMITED and tuning.max_queues <= vhost.commons.count_queues():
            reached = f"cluster ({tuning.max_queues})"
        else:
            return
        raise QueueLimitReached(
            f"cannot declare queue '{name}': queue limit in {reached} is reached"
        )

    def _remember_exclusive(self, queue: Queue) -> None:
        self._exclusive_queues.append(queue)
        count = len(self._exclusive_queues)
        if count & (count - 1) == 0:  # At each doubling, let go of those deleted meanwhile.
            self._exclusive_queues = [each for each in self._exclusive_queues if not each.deleted]

    def delete_queue(self, name: str, if_unused: bool, if_empty: bool) -> tuple[int, Ticket | None]:
        name = _clean(name)
        self.require("configure", "queue", name)
        queue = self.vhost.queues.get(name)
        if queue is None:
            return 0, self._track.ticket_for(definition_key("queue", name))
        self._unlocked(queue).check_deletable(if_unused, if_empty)
        return queue.ready, self.vhost.delete_queue(queue, self.actor)

    def purge_queue(self, name: str) -> tuple[int, Ticket | None]:
        queue = self.readable_queue(name)
        return self.vhost.purge_queue(queue, self.actor), queue.removal_ticket()

    def _unlocked(self, queue: Queue) -> Queue:
        if queue.owner is not None and queue.owner is not self:
            raise _locked(queue)
        return queue

    # Bindings. `kind` is that of the destination.

    def bind(self, source: str, kind: str, name: str, key: str, arguments: Table) -> Ticket | None:
        source, name = _clean(source), _clean(name)
        self.require_binding(source, kind, name, key)
        exchange = self.vhost.exchange(source)
        destination = self.find_queue(name) if kind == "queue" else self.vhost.exchange(name)
        self.require_room(len(exchange.bindings), "bindings from an exchange")
        added, ticket = self.vhost.bindings.add(exchange, destination, key, arguments)
        if added is not None:
            self._announce_binding("created", added)
        return ticket

    def unbind(
        self, source: str, kind: str, name: str, key: str, arguments: Table
    ) -> Ticket | None:
        source, name = _clean(source), _clean(name)
        self.require_binding(source, kind, name, key)
        exchange = self.vhost.exchanges.get(source)
        destination: Destination | None
        destination = (
            self.vhost.queues.get(name) if kind == "queue" else self.vhost.exchanges.get(name)
        )
        if exchange is None or destination is None:
            return None
        wanted = Binding(exchange, destination, key, arguments)
        binding = exchange.bindings.get(wanted.identity)
        if binding is None:
            return self._track.ticket_for(wanted.record_key())
        if kind == "queue":
            self.find_queue(name)
        self._announce_binding("deleted", binding)
        return self.vhost.bindings.remove(binding)

    def _announce_binding(self, how: str, binding: Binding) -> None:
        resources.binding_changed(self.vhost.events, how, self.vhost.name, binding, self.actor)

    def require_binding(self, source: str, kind: str, name: str, key: str) -> None:
        self.require("write", kind, name)
        if kind == "exchange":
            _refuse_default(name)
        _refuse_default(source)
        self.require("read", "exchange", source)
        if source in self.vhost.exchanges:
            self.require_topic("read", self.vhost.exchanges[source], key)

    def require_room(self, count: int, what: str) -> None:
        if count >= (limit := self._tuning.max_objects):
            raise PreconditionFailed(f"the limit of {limit} {what} is reached")

    def delete_exclusive_queues(self) -> None:
        for queue in self._exclusive_queues:
            self.vhost.delete_queue(queue)
        self._exclusive_queues.clear()


def _refuse_default(exchange_name: str) -> None:
    if not exchange_name:
        raise AccessRefused("operation not permitted on the default exchange")


def _refuse_reserved(kind: str, name: str) -> None:
    if name.startswith("amq."):
        raise AccessRefused(f"{kind} name '{name}' contains reserved prefix 'amq.*'")


def _locked(queue: Queue) -> ResourceLocked:
    return ResourceLocked(
        f"cannot obtain exclusive access to locked {queue.label}. It could be originally declared "
        "on another connection or the exclusive property value does not match that of the "
        "original declaration."
    )
