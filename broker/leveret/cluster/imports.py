"""Imports definitions into vhosts that may be on several nodes."""

from collections import defaultdict

from leveret.cluster.membership import Membership
from leveret.core.base.errors import BrokerError, PreconditionFailed
from leveret.operations.definitions import import_definitions, rehearse_import
from leveret.operations.entities import Json
from leveret.operations.host import Host
from leveret.operations.waiting import stored

_SHARED_SECTIONS = ("users", "global_parameters")


async def import_everywhere(host: Host, cluster: Membership, definitions: Json) -> None:
    """Every node checks its share before any node changes."""
    default_vhost = host.config.default_vhost
    shares: dict[str | None, Json] = defaultdict(lambda: defaultdict(list))
    for section, rows in definitions.items():
        if section in _SHARED_SECTIONS or not isinstance(rows, list):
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
    for for_real in (False, True):
        for owner, share in shares.items():
            # Permissions name users, which the owner may not have heard of yet.
            note = {"definitions": share | {"users": own.get("users")}, "for_real": for_real}
            if refusal := (await cluster.ask(str(owner), "import", note)).get("refusal"):
                raise PreconditionFailed(refusal)
    await stored(await import_definitions(host.node, own, None, default_vhost))


async def answer_import(host: Host, note: Json) -> Json:
    arguments = host.node, note["definitions"], None, host.config.default_vhost
    try:
        if note["for_real"]:
            await stored(await import_definitions(*arguments))
        else:
            await rehearse_import(*arguments)
    except BrokerError as error:
        return {"refusal": str(error)}
    return {}
