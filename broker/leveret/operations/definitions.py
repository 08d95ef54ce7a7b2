"""Exports and imports definitions in RabbitMQ's format."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from leveret.core.base.clock import Clock
from leveret.core.base.errors import BrokerError, NotFound, PreconditionFailed, StartupError
from leveret.core.log.journal import Journal
from leveret.core.log.ticket import Ticket
from leveret.core.node import Node
from leveret.core.routing.exchange import BUILT_IN, Exchange
from leveret.core.session import Session
from leveret.core.vhost import Vhost
from leveret.operations import entities
from leveret.operations.entities import Json
from leveret.operations.fields import Fields
from leveret.operations.slices import sliced
from leveret.version import RABBITMQ_VERSION

# In the order of their import.
NODE_SECTIONS = ("users", "vhosts", "permissions", "topic_permissions", "global_parameters")
VHOST_SECTIONS = ("parameters", "policies", "exchanges", "queues", "bindings")
_DESCRIPTIVE = (
    "rabbit_version", "rabbitmq_version", "product_name", "product_version", "explanation",
    "rabbitmq_definition_format", "original_cluster_name", "original_vhost_name", "metadata",
    "description", "limits",
)  # fmt: skip
_HEADING = {
    "rabbit_version": RABBITMQ_VERSION,
    "rabbitmq_version": RABBITMQ_VERSION,
    "product_name": "RabbitMQ",
    "product_version": RABBITMQ_VERSION,
}

log = logging.getLogger("leveret")


async def _vhost_sections(vhost: Vhost) -> dict[str, list[Json]]:
    exchanges, queues = list(vhost.exchanges.values()), list(vhost.queues.values())
    bindings = [binding for exchange in exchanges for binding in exchange.live_bindings()]
    return {
        "parameters": entities.show_parameters(vhost),
        "policies": entities.show_policies(vhost, operator=False),
        "queues": [entities.show_queue(q) async for q in sliced(queues) if q.owner is None],
        "exchanges": [
            entities.show_exchange(vhost, exchange)
            async for exchange in sliced(exchanges)
            if exchange.name not in BUILT_IN
        ],
        "bindings": [
            entities.show_binding(vhost, binding)
            async for binding in sliced(bindings)
            if getattr(binding.destination, "owner", None) is None
        ],
    }


async def export_node(node: Node) -> Json:
    vhosts = [vhost for _, vhost in sorted(node.vhosts.items())]
    sections = [await _vhost_sections(vhost) async for vhost in sliced(vhosts)]
    return {
        **_HEADING,
        "rabbitmq_definition_format": "cluster",
        "original_cluster_name": node.cluster_name(),
        "explanation": f"Definitions of cluster '{node.cluster_name()}'",
        "users": [entities.show_user(user) for _, user in sorted(node.users.items())],
        "vhosts": [entities.show_vhost(vhost) for vhost in vhosts],
        "permissions": [row for v in vhosts for row in entities.show_permissions(v)],
        "topic_permissions": [row for v in vhosts for row in entities.show_topic_permissions(v)],
        "global_parameters": entities.show_global_parameters(node),
        **{name: [row for each in sections for row in each[name]] for name in VHOST_SECTIONS},
    }


async def export_vhost(vhost: Vhost) -> Json:
    sections = await _vhost_sections(vhost)
    for rows in sections.values():
        for row in rows:
            del row["vhost"]
    return {
        **_HEADING,
        "rabbitmq_definition_format": "single_virtual_host",
        "original_vhost_name": vhost.name,
        "explanation": f"Definitions of virtual host '{vhost.name}'",
        "metadata": entities.show_vhost(vhost)["metadata"],
        "description": vhost.description,
        "limits": vhost.limits or [],
        **sections,
    }


def read_files(path: Path) -> list[tuple[str, Json]]:
    """A file, or every JSON file in a folder, each with its name."""
    found = []
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        try:
            found.append((str(file), Fields(json.loads(file.read_bytes())).values))
        except OSError as error:
            raise StartupError(f"cannot read definitions from {file}: {error.strerror}") from None
        except (ValueError, RecursionError, BrokerError) as error:
            raise StartupError(f"{file} is not valid JSON definitions: {error}") from None
    return found


async def import_definitions(
    node: Node, definitions: Json, into: str | None = None, default_vhost: str = "/"
) -> list[Ticket | None]:
    """A rehearsal on a copy raises any error before the real node changes.

    With `into`, everything goes into that vhost, and users and permissions are not read.
    """
    await rehearse_import(node, definitions, into, default_vhost)
    importing = _Import(node, into, default_vhost)
    for warning in await importing.run(definitions):
        log.warning("definitions: %s", warning)
    node.enforce_access()
    journals = (node.journal, *importing.journals)
    return [*(journal.topology.latest() for journal in journals), *importing.applied]


async def rehearse_import(
    node: Node, definitions: Json, into: str | None, default_vhost: str
) -> None:
    copy = await _stand_in(node)
    await _Import(copy, into, default_vhost).run(definitions)
    for vhost in copy.vhosts.values():  # Or all would be left to one long run of the collector.
        async for queue in sliced(list(vhost.queues.values())):
            vhost.delete_queue(queue)


class _Nowhere:
    """Carries a rehearsal's changes."""

    def wake(self) -> None:
        pass


async def _stand_in(node: Node) -> Node:
    """The same names, with no messages, bindings or store."""
    copy = Node(Clock(lambda: 0.0, 0), node.tuning, lambda _: Journal(_Nowhere()))
    copy.users, copy.notices = dict(node.users), node.notices
    async for name, vhost in sliced(list(node.vhosts.items())):
        twin = copy.ensure_vhost(name)
        twin.limits, twin.default_queue_type = dict(vhost.limits), vhost.default_queue_type
        async for each in sliced(list(vhost.exchanges.values())):
            twin.exchanges[each.name] = Exchange(
                name, each.name, each.type, each.durable, False, each.internal, each.arguments
            )
        async for queue in sliced(list(vhost.queues.values())):
            twin.add_queue(queue.name, queue.durable, False, queue.arguments).owner = queue.owner
    return copy


class _Import:
    def __init__(self, node: Node, into: str | None, default_vhost: str) -> None:
        self._node = node
        self._into = into
        self._default_vhost = default_vhost
        self._warnings: list[str] = []
        self.journals: set[Journal] = set()
        self.applied: list[Ticket] = []

    async def run(self, definitions: Json) -> list[str]:
        """Returns warnings."""
        sections = VHOST_SECTIONS if self._into else NODE_SECTIONS + VHOST_SECTIONS
        for name in definitions.keys() - {*sections, *_DESCRIPTIVE}:
            self._warnings.append(f"ignoring the section {name!r}")
        for section in sections:
            rows = definitions.get(section) or []
            if not isinstance(rows, list):
                raise PreconditionFailed(f"'{section}' must be a list")
            apply: Callable[[Fields], None] = getattr(self, section)
            async for index, row in sliced(enumerate(rows)):
                try:
                    apply(Fields(row))
                except BrokerError as error:
                    raise PreconditionFailed(f"{section}[{index}]: {error}") from None
        self.applied = [vhost.apply_policies() for vhost in self._node.vhosts.values()]
        return self._warnings

    def _vhost(self, row: Fields) -> Vhost:
        name = self._into or row.name("vhost", self._default_vhost)
        if name not in self._node.vhosts:
            raise NotFound(f"vhost '{name}' does not exist")
        self.journals.add(self._node.vhosts[name].journal)
        return self._node.vhosts[name]

    def _user(self, row: Fields) -> str:
        if (name := row.name("user")) not in self._node.users:
            raise NotFound(f"user '{name}' does not exist")
        return name

    def users(self, row: Fields) -> None:
        entities.put_user(self._node, row.name("name"), row)

    def vhosts(self, row: Fields) -> None:
        entities.put_vhost(self._node, row.name("name"), row)
        vhost = self._node.vhosts[row.name("name")]
        self.journals.add(vhost.journal)
        entities.set_vhost_limits(vhost, row.mapping("limits"))

    def permissions(self, row: Fields) -> None:
        entities.grant(self._vhost(row), self._user(row), row)

    def topic_permissions(self, row: Fields) -> None:
        entities.grant_topic(self._vhost(row), self._user(row), row)

    def global_parameters(self, row: Fields) -> None:
        if row.name("name") != "internal_cluster_id":
            self._node.set_parameter(row.name("name"), row.get("value"))

    def parameters(self, row: Fields) -> None:
        vhost, component = self._vhost(row), row.text("component")
        _, warnings = entities.put_parameter(vhost, component, row.name("name"), row.get("value"))
        self._warnings += warnings

    def policies(self, row: Fields) -> None:
        _, warnings = entities.put_policy(self._vhost(row), row.name("name"), row, operator=False)
        self._warnings += warnings

    def exchanges(self, row: Fields) -> None:
        vhost, name = self._vhost(row), row.name("name")
        if name and not name.startswith("amq."):
            with self._keeping(name in vhost.exchanges):
                Session(vhost, None).declare_exchange(
                    name, row.text("type", "direct"), row.flag("durable", True),
                    row.flag("auto_delete"), row.flag("internal"), row.table("arguments"),
                )  # fmt: skip

    def queues(self, row: Fields) -> None:
        vhost, name, arguments = self._vhost(row), row.name("name"), row.table("arguments")
        if not name or name.startswith("amq."):
            self._warnings.append(f"ignoring the queue {name!r}, whose name is reserved")
            return
        if "type" in row and "x-queue-type" not in arguments:
            arguments.set("x-queue-type", row.text("type"))
        durable, auto_delete = row.flag("durable", True), row.flag("auto_delete")
        with self._keeping(name in vhost.queues):
            Session(vhost, None).declare_queue(name, durable, False, auto_delete, arguments)

    def bindings(self, row: Fields) -> None:
        kind = row.choice("destination_type", ("queue", "exchange"), "queue")
        if source := row.name("source"):
            Session(self._vhost(row), None).bind(
                source, kind, row.name("destination"), row.name("routing_key", ""),
                row.table("arguments"),
            )  # fmt: skip

    @contextmanager
    def _keeping(self, exists: bool) -> Iterator[None]:
        """As on RabbitMQ, what exists already is left as it is."""
        try:
            yield
        except BrokerError as error:
            if not exists:
                raise
            self._warnings.append(f"keeping what exists: {str(error)!r}")
