"""Applies definitions to a node, with one method for each section."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from leveret.core.base.actor import Actor
from leveret.core.base.errors import BrokerError, NotFound, PreconditionFailed
from leveret.core.base.table import Table
from leveret.core.log.journal import Journal
from leveret.core.log.ticket import Ticket
from leveret.core.node import Node
from leveret.core.parameters import COMPONENTS, NotOffered
from leveret.core.session import Session
from leveret.core.vhost import Vhost
from leveret.operations import entities
from leveret.operations.entities import Json
from leveret.operations.exact import exact_arguments
from leveret.operations.exports import NODE_SECTIONS, VHOST_SECTIONS
from leveret.operations.fields import Fields
from leveret.operations.slices import sliced

MAX_COMPARED = 100
Misfit = tuple[str, int, str]  # A section, the index of a row, and why that is refused.
# Each broker has its own.
HASH_PARAMETER = "imported_definition_hash_value"
_NOT_IMPORTED = ("internal_cluster_id", HASH_PARAMETER)
DESCRIPTIVE = (
    "rabbit_version", "rabbitmq_version", "product_name", "product_version", "explanation",
    "rabbitmq_definition_format", "original_cluster_name", "original_vhost_name", "metadata",
    "description", "limits",
)  # fmt: skip


class Importer:
    def __init__(self, node: Node, into: str | None, default_vhost: str, actor: Actor) -> None:
        self._node = node
        self._actor = actor
        self._into = into
        self._default_vhost = default_vhost
        self._warnings: list[str] = []
        self._is_from_md5_days = False
        self._limited: set[str] = set()  # The vhosts whose limits come with the definitions.
        self.journals: set[Journal] = set()
        self.applied: list[Ticket] = []
        self.misfits: list[Misfit] | None = None  # If so, a refusal does not end the import.

    async def run(self, definitions: Json) -> list[str]:
        """Returns warnings."""
        sections = VHOST_SECTIONS if self._into else NODE_SECTIONS + VHOST_SECTIONS
        for name in definitions.keys() - {*sections, *DESCRIPTIVE}:
            self._warnings.append(f"ignoring the section {name!r}")
        version = definitions.get("rabbitmq_version") or definitions.get("rabbit_version")
        self._is_from_md5_days = bool(re.match(r"[12]\.|3\.[0-5]\.", str(version)))
        if self._into:
            self._describe(self._vhost(Fields({})), Fields(Fields(definitions).mapping("metadata")))
        for section in sections:
            rows = definitions.get(section) or []
            if not isinstance(rows, list):
                raise PreconditionFailed(f"'{section}' must be a list")
            await self._apply(section, rows, getattr(self, section))
        # Links come last, or they would declare their queues before the definitions do.
        await self._apply("parameters", definitions.get("parameters") or [], self._links)
        self.applied = [vhost.apply_policies() for vhost in self._node.vhosts.values()]
        return self._warnings

    async def _apply(
        self, section: str, rows: list[object], apply: Callable[[Fields], None]
    ) -> None:
        async for index, row in sliced(enumerate(rows)):
            try:
                apply(Fields(row))
            except NotOffered as error:
                self._warnings.append(f"ignoring {section}[{index}]: {error}")
            except BrokerError as error:
                if self.misfits is None:
                    raise PreconditionFailed(f"{section}[{index}]: {error}") from None
                self.misfits.append((section, index, str(error)))

    def _vhost(self, row: Fields) -> Vhost:
        name = self._into or row.name("vhost", self._default_vhost)
        if name not in self._node.vhosts:
            raise NotFound(f"vhost '{name}' does not exist")
        self.journals.add(self._node.vhosts[name].journal)
        return self._node.vhosts[name]

    def _describe(self, vhost: Vhost, metadata: Fields) -> None:
        """A vhost's export may go into another vhost, which keeps its own words."""
        own = {"description": vhost.description, "tags": vhost.tags}
        fields = {"metadata": metadata.values} | {key: own[key] for key in own if own[key]}
        entities.put_vhost(self._node, vhost.name, Fields(fields), self._actor)

    def _user(self, row: Fields) -> str:
        if (name := row.name("user")) not in self._node.users:
            raise NotFound(f"user '{name}' does not exist")
        return name

    def users(self, row: Fields) -> None:
        if self._is_from_md5_days and "password_hash" in row and "hashing_algorithm" not in row:
            row = Fields(row.values | {"hashing_algorithm": "md5"})
        entities.put_user(self._node, row.name("name"), row, actor=self._actor)
        self.journals.update(
            vhost.journal
            for name in row.mapping("permissions")
            if (vhost := self._node.vhosts.get(name))
        )

    def vhosts(self, row: Fields) -> None:
        entities.put_vhost(self._node, row.name("name"), row, self._actor)
        vhost = self._node.vhosts[row.name("name")]
        self.journals.add(vhost.journal)
        if limits := row.mapping("limits"):
            self._limited.add(vhost.name)
            entities.set_vhost_limits(vhost, limits, self._actor)

    def permissions(self, row: Fields) -> None:
        entities.grant(self._vhost(row), self._user(row), row, self._actor)

    def topic_permissions(self, row: Fields) -> None:
        entities.grant_topic(self._vhost(row), self._user(row), row, self._actor)

    def global_parameters(self, row: Fields) -> None:
        if row.name("name") not in _NOT_IMPORTED:
            self._node.set_parameter(row.name("name"), row.get("value"), self._actor)

    def parameters(self, row: Fields) -> None:
        if row.text("component") not in COMPONENTS:
            self._put_parameter(row)

    def _links(self, row: Fields) -> None:
        if row.text("component") in COMPONENTS:
            self._put_parameter(row)

    def _put_parameter(self, row: Fields) -> None:
        vhost, component = self._vhost(row), row.text("component")
        _, warnings = entities.put_parameter(
            vhost, component, row.name("name"), row.get("value"), self._actor
        )
        self._warnings += warnings
        if component == "vhost-limits":
            self._limited.add(vhost.name)

    def policies(self, row: Fields) -> None:
        _, warnings = entities.put_policy(
            self._vhost(row), row.name("name"), row, operator=False, actor=self._actor
        )
        self._warnings += warnings

    def exchanges(self, row: Fields) -> None:
        vhost, name = self._vhost(row), row.name("name")
        if name and not name.startswith("amq."):
            with self._keeping(name in vhost.exchanges):
                Session(vhost, None, self._actor).declare_exchange(
                    name, row.text("type", "direct"), row.flag("durable", True),
                    row.flag("auto_delete"), row.flag("internal"),
                    exact_arguments(row) or row.table("arguments"),
                )  # fmt: skip

    def queues(self, row: Fields) -> None:
        vhost, name = self._vhost(row), row.name("name")
        if not name or name.startswith("amq."):
            self._warnings.append(f"ignoring the queue {name!r}, whose name is reserved")
            return
        arguments = exact_arguments(row) or entities.queue_arguments(row)
        durable, auto_delete = row.flag("durable", True), row.flag("auto_delete")
        if arguments.text("x-queue-type") in ("quorum", "stream") and not durable:
            self._warnings.append(f"the queue {name!r} is made durable, as its type demands")
            durable = True
        session = Session(vhost, None, self._actor)
        # A limit stops new queues and removes none, so an export may hold more than its limit.
        session.heeds_queue_limit = vhost.name not in self._limited
        with self._keeping(name in vhost.queues):
            session.declare_queue(name, durable, False, auto_delete, arguments)

    def bindings(self, row: Fields) -> None:
        kind = row.choice("destination_type", ("queue", "exchange"), "queue")
        vhost, source, name = self._vhost(row), row.name("source"), row.name("destination")
        key, arguments = row.name("routing_key", ""), exact_arguments(row) or row.table("arguments")
        if kind == "queue" and name.startswith("amq."):
            self._warnings.append(f"ignoring a binding to the reserved queue {name!r}")
        elif source and not _is_bound(vhost, source, kind, name, key, arguments):
            Session(vhost, None, self._actor).bind(source, kind, name, key, arguments)

    @contextmanager
    def _keeping(self, exists: bool) -> Iterator[None]:
        """As on RabbitMQ, what exists already is left as it is."""
        try:
            yield
        except BrokerError as error:
            if not exists:
                raise
            self._warnings.append(f"keeping what exists: {str(error)!r}")


def _is_bound(vhost: Vhost, source: str, kind: str, name: str, key: str, arguments: Table) -> bool:
    """JSON has one kind of integer, and would add a twin to a binding that has a narrower one."""
    target = vhost.queues.get(name) if kind == "queue" else vhost.exchanges.get(name)
    values = arguments.to_dict()
    if target is None or not any(type(value) is int for value in values.values()):
        return False
    return any(
        (each.source, each.key) == (source, key) and each.arguments.to_dict() == values
        for each in islice(target.incoming, MAX_COMPARED)
        if each.is_live()
    )
