"""Imports definitions in RabbitMQ's format, of any of its versions."""

import difflib

from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.errors import PreconditionFailed
from leveret.core.log.ticket import Ticket
from leveret.core.node import Node
from leveret.operations.entities import Json
from leveret.operations.exports import NODE_SECTIONS, VHOST_SECTIONS
from leveret.operations.importer import DESCRIPTIVE, Importer, Misfit
from leveret.operations.stand_in import stand_in

SECTIONS = NODE_SECTIONS + VHOST_SECTIONS


def require_sections(definitions: Json) -> None:
    """RabbitMQ would import nothing from such a file, and call that a success."""
    for name in definitions.keys() - {*SECTIONS, *DESCRIPTIVE}:
        for near in difflib.get_close_matches(name[:100].lower(), SECTIONS, 1, 0.8):
            raise PreconditionFailed(f"unknown section {name!r}; did you mean '{near}'?")
    if definitions.keys().isdisjoint(SECTIONS):
        found = "an error that the API gave" if "error" in definitions else "no section"
        raise PreconditionFailed(f"these are not definitions: they hold {found}")


async def import_definitions(
    node: Node,
    definitions: Json,
    into: str | None = None,
    default_vhost: str = "/",
    actor: Actor = BROKER,
) -> tuple[list[Ticket | None], list[str]]:
    """Also returns warnings. A rehearsal on a copy raises any error before the real node changes.

    With `into`, everything goes into that vhost, and users and permissions are not read.
    """
    await rehearse_import(node, definitions, into, default_vhost)
    importing = Importer(node, into, default_vhost, actor)
    warnings = [f"definitions: {warning}" for warning in await importing.run(definitions)]
    node.events.audit(actor, _summary(definitions, into), node.events.logbook.changes)
    node.enforce_access()
    journals = (node.journal, *importing.journals)
    return [*(journal.topology.latest() for journal in journals), *importing.applied], warnings


def _summary(definitions: Json, into: str | None) -> str:
    sections = VHOST_SECTIONS if into else SECTIONS
    sizes = [f"{name} {len(definitions[name])}" for name in sections if definitions.get(name)]
    where = f" into vhost {into!r}" if into else ""
    return f"imported definitions{where}: {', '.join(sizes) or 'none'}"


async def rehearse_import(
    node: Node, definitions: Json, into: str | None, default_vhost: str
) -> None:
    async with stand_in(node) as copy:
        await Importer(copy, into, default_vhost, BROKER).run(definitions)


async def sift_definitions(node: Node, definitions: Json) -> tuple[list[Misfit], list[str]]:
    """A rehearsal that goes on past each row that is refused. Also returns warnings."""
    async with stand_in(node) as copy:
        importing = Importer(copy, None, "/", BROKER)
        misfits = importing.misfits = []
        return misfits, await importing.run(definitions)
