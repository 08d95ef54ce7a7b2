"""Imports definitions into vhosts that may be on several nodes."""

from collections import defaultdict

from leveret.core.base.errors import BrokerError, PreconditionFailed
from leveret.operations.definitions import import_definitions, rehearse_import
from leveret.operations.entities import Json
from leveret.operations.host import Host

_SHARED_SECTIONS = ("users", "global_parameters")


async def import_everywhere(host: Host, definitions: Json, into: str | None) -> None:
    """Every node checks its share before any node changes."""
    cluster, default_vhost = host.cluster, host.config.default_vhost
    if cluster is None or into is not None:
        import_definitions(host.node, definitions, into, default_vhost)
        return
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
    rehearse_import(host.node, own, None, default_vhost)
    for for_real in (False, True):
        for owner, share in shares.items():
            # Permissions name users, which the owner may not have heard of yet.
            note = {"definitions": share | {"users": own.get("users")}, "for_real": for_real}
            if refusal := (await cluster.ask(str(owner), "import", note)).get("refusal"):
                raise PreconditionFailed(refusal)
    import_definitions(host.node, own, None, default_vhost)


async def answer_import(host: Host, note: Json) -> Json:
    apply = import_definitions if note["for_real"] else rehearse_import
    try:
        apply(host.node, note["definitions"], None, host.config.default_vhost)
    except BrokerError as error:
        return {"refusal": str(error)}
    await host.stored()
    return {}
