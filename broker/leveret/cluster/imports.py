"""Imports definitions into vhosts that may be on several nodes."""

import logging
from collections import defaultdict

from leveret.cluster.membership import Membership
from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.errors import BrokerError, PreconditionFailed
from leveret.operations.entities import Json
from leveret.operations.host import Host
from leveret.operations.imports import import_definitions, rehearse_import
from leveret.operations.waiting import stored

SHARED_SECTIONS = ("users", "global_parameters")

log = logging.getLogger("leveret")


async def import_everywhere(
    host: Host, cluster: Membership, definitions: Json, actor: Actor = BROKER
) -> list[str]:
    """Every node checks its share before any node changes. Returns warnings, which are logged."""
    default_vhost = host.config.default_vhost
    shares: dict[str | None, Json] = defaultdict(lambda: defaultdict(list))
    for section, rows in definitions.items():
        if section in SHARED_SECTIONS or not isinstance(rows, list):
            shares[None][section] = rows
            continue
        for row in rows:
            name = (
                row.get("name" if section == "vhosts" else "vhost", default_vhost)
                if isinstance(row, dict)
                else None
            )
            shares[await cluster.locate(name) if isinstance(name, str) else None][section].append(
                row
            )
    own = shares.pop(None, {})
    await rehearse_import(host.node, own, None, default_vhost)
    warnings: list[str] = []
    # Permissions name users, which the owner may not have heard of yet.
    common = {name: own.get(name) for name in ("users", "rabbit_version", "rabbitmq_version")}
    for for_real in (False, True):
        for owner, share in shares.items():
            note: Json = {"definitions": share | common, "for_real": for_real}
            note["actor"] = [actor.user, actor.connection]
            answer = await cluster.ask(str(owner), "import", note)
            if refusal := answer.get("refusal"):
                raise PreconditionFailed(refusal)
            warnings += answer.get("warnings", [])
    tickets, own_warnings = await import_definitions(host.node, own, None, default_vhost, actor)
    await stored(tickets)
    for warning in (warnings := own_warnings + warnings):
        log.warning("%s", warning)
    return warnings


async def answer_import(host: Host, note: Json) -> Json:
    arguments = host.node, note["definitions"], None, host.config.default_vhost
    try:
        if not note["for_real"]:
            await rehearse_import(*arguments)
            return {}
        actor = Actor(*note["actor"]) if "actor" in note else BROKER  # An older release sends none.
        tickets, warnings = await import_definitions(*arguments, actor)
        await stored(tickets)
    except BrokerError as error:
        return {"refusal": str(error)}
    return {"warnings": warnings}
