"""Shovels that are defined by a vhost's parameters."""

from functools import partial

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import Actor
from leveret.core.base.errors import PreconditionFailed
from leveret.core.node import Node
from leveret.core.parameters import NotOffered
from leveret.core.queues.arguments import QUEUE_ARGUMENTS
from leveret.core.vhost import Vhost
from leveret.links.crew import Crew
from leveret.links.harbour import Harbour
from leveret.links.pump import ACK_MODES, ON_CONFIRM
from leveret.links.shovels import plan
from leveret.links.shovels.plan import COMPONENT, ShovelPlan, Side
from leveret.links.shovels.shovel import Shovel
from leveret.links.uris import AmqpUri, check_uris
from leveret.operations.fields import Fields

_QUEUE_KEYS = ("queue", "queue-args", "exchange", "exchange-key", "predeclared")
# Each of these may also be written without the name of its side, as it was before 3.7.
_RENAMED = (
    "src-prefetch-count", "src-delete-after", "dest-add-forward-headers",
    "dest-add-timestamp-header", "dest-publish-properties",
)  # fmt: skip
_KEYS = (
    "ack-mode", "reconnect-delay", "internal", "internal_owner", "src-protocol", "src-uri",
    "dest-protocol", "dest-uri", *_RENAMED[:-1], *(key.partition("-")[2] for key in _RENAMED[:-1]),
)  # fmt: skip
_OF_SOURCE = ("src-consumer-args", *(f"src-{key}" for key in _QUEUE_KEYS))
_OF_DESTINATION = (_RENAMED[-1], "publish-properties", *(f"dest-{key}" for key in _QUEUE_KEYS))
# RabbitMQ too takes these, and has not applied them since 4.2.
_IDLE = ("dest-application-properties", "dest-message-annotations", "dest-properties")


def check(node: Node, vhost_name: str, value: object, user: Identity | None) -> list[str]:
    wanted = read_plan(value, predeclared=False)
    source, destination = wanted.source, wanted.destination
    warnings = check_uris(source.uris + destination.uris, node, user)
    homes = [{_home(uri) for uri in end.uris} for end in (source, destination)]
    place = source.queue or source.address
    if place and place in (destination.queue, destination.address) and homes[0] & homes[1]:
        warnings.append("it leads back into its own source, so its messages go round and round")
    idle = [key for key in _IDLE if isinstance(value, dict) and value.get(key)]
    return warnings + [f"ignoring {key!r}: {plan.WHY_IDLE}" for key in idle]


def _home(uri: AmqpUri) -> object:
    return uri.host, uri.port, uri.vhost, uri.hostname


def read_plan(value: object, *, predeclared: bool) -> ShovelPlan:
    if not isinstance(value, dict):
        raise PreconditionFailed("its value must be an object")
    fields = Fields(value)
    source, destination = (_read_side(fields, side, predeclared) for side in ("src", "dest"))
    known = _KEYS + (("src-address",) if source.address else _OF_SOURCE)
    known += ("dest-address", *_IDLE) if destination.address else _OF_DESTINATION
    if unknown := [key for key in value if key not in known]:
        raise PreconditionFailed(f"the setting {unknown[0]!r:.60} is not recognised")
    if source.queue is None and source.exchange is None and source.address is None:
        raise PreconditionFailed("give 'src-queue' or 'src-exchange'")
    fields.flag("internal")
    prefetch, delete_after, forward_headers, timestamp_header, properties = (
        key if key in fields else key.partition("-")[2] for key in _RENAMED
    )
    return ShovelPlan(
        source,
        destination,
        fields.choice("ack-mode", ACK_MODES, ON_CONFIRM),
        plan.read_prefetch(fields, prefetch),
        plan.read_delay(fields, "reconnect-delay"),
        plan.read_delete_after(fields, delete_after),
        fields.table("src-consumer-args"),
        plan.read_properties(fields, properties),
        fields.flag(forward_headers),
        fields.flag(timestamp_header),
    )


def _read_side(fields: Fields, prefix: str, predeclared: bool) -> Side:
    side = plan.read_side(fields, f"{prefix}-protocol", f"{prefix}-uri")
    if side.protocol == plan.AMQP_10:
        side.address = plan.read_address(fields, f"{prefix}-address")
        return side
    side.queue, side.exchange, side.key = (
        fields.name(key) if (key := f"{prefix}-{name}") in fields else None
        for name in ("queue", "exchange", "exchange-key")
    )
    if side.queue is not None and side.exchange is not None:
        raise PreconditionFailed(f"give '{prefix}-queue' or '{prefix}-exchange', not both")
    if side.queue == "":
        raise NotOffered(f"'{prefix}-queue' must not be empty")
    arguments = fields.table(f"{prefix}-queue-args")
    for name, (rule, _) in QUEUE_ARGUMENTS.items():  # Which of them fit is for the far end to say.
        if name in arguments and (wanted := rule(arguments.get(name))):
            raise PreconditionFailed(f"'{name}' in '{prefix}-queue-args' must be {wanted}")
    if not fields.flag(f"{prefix}-predeclared", predeclared):
        side.queue_arguments = arguments
    return side


class Shovels(Crew[Shovel]):
    def __init__(self, harbour: Harbour, vhost: Vhost) -> None:
        super().__init__(harbour, vhost)
        self._values: dict[str, object] = {}

    def review(self) -> None:
        before, self._values = self._values, self.vhost.parameters.of(COMPONENT)
        for name in before.keys() - self._values.keys():
            self.remove(name, for_good=True)
        for name, value in self._values.items():
            if value != before.get(name):
                wanted = read_plan(value, predeclared=self.harbour.config.shovels_predeclared)
                on_done = partial(self._delete, name, value)
                self.add(name, Shovel(self.harbour, self.vhost.name, name, wanted, on_done))

    def _delete(self, name: str, value: object) -> None:
        parameters = self.vhost.parameters
        if not self.vhost.closing and parameters.values.get((COMPONENT, name)) == value:
            parameters.put(COMPONENT, name, None, Actor("", "the shovel itself"))
            self.review()
