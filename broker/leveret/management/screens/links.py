"""A vhost's links, for those who may watch them or define them. No password is in it."""

from leveret.core.base.uris import without_secrets
from leveret.core.vhost import Vhost
from leveret.management.call import Call, Routes
from leveret.management.links import federation_links_of, shovels_of
from leveret.operations.entities import Json

routes = Routes()


def _shovels(call: Call, vhost: Vhost) -> list[Json]:
    """A static shovel has no vhost, and is for administrators to see."""
    homes = (vhost.name, None) if call.has_level("administrator") else (vhost.name,)
    chosen = [each for each in shovels_of(call.host) if each.vhost in homes]
    return [each.status() for each in sorted(chosen, key=lambda each: each.name)]


def _federation_links(call: Call, vhost: Vhost) -> list[Json]:
    return [each.status() for each in federation_links_of(call.host) if each.vhost is vhost]


def count_hindered(call: Call, vhost: Vhost) -> int:
    if not (call.has_level("monitor") or call.has_level("policymaker")):
        return 0
    rows = _shovels(call, vhost) + _federation_links(call, vhost)
    return sum("reason" in row or "error" in row for row in rows)


@routes.on("GET", "/page/links/{vhost}")
def links_screen(call: Call) -> object:
    def parameters(component: str) -> list[Json]:
        values = vhost.parameters.of(component)
        return [{"name": name, "value": without_secrets(values[name])} for name in sorted(values)]

    if not call.has_level("policymaker"):
        call.require("monitor")
    vhost = call.vhost()
    return {
        "shovels": _shovels(call, vhost),
        "federation_links": _federation_links(call, vhost),
        "upstreams": parameters("federation-upstream"),
        "upstream_sets": parameters("federation-upstream-set"),
    }
