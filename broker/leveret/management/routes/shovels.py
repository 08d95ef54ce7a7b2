"""The status of shovels. They are defined as parameters."""

from typing import TYPE_CHECKING

from leveret.core.base.uris import without_secrets
from leveret.management.call import Call, Routes, present
from leveret.management.links import shovels_of
from leveret.management.listing import list_rows
from leveret.management.replies import Refusal

if TYPE_CHECKING:
    from leveret.links.shovels.shovel import Shovel

ONE_SHOVEL = "/shovels/vhost/{vhost}/{name}"

routes = Routes(level="monitor")


def _visible(call: Call) -> "list[Shovel]":
    """A static shovel has no vhost, and is for administrators to see."""
    vhosts: set[str | None] = {vhost.name for vhost in call.vhosts()}
    if "vhost" not in call.path and call.has_level("administrator"):
        vhosts.add(None)
    return [each for each in shovels_of(call.host) if each.vhost in vhosts]


def _value(call: Call) -> dict[str, object] | None:
    return call.vhost().parameters.values.get(("shovel", call.path["name"]))


@routes.on("GET", "/shovels", "/shovels/{vhost}")
async def list_shovels(call: Call) -> object:
    shovels = sorted(_visible(call), key=lambda each: (each.vhost or "", each.name))
    return await list_rows(call, [each.status() for each in shovels])


@routes.on("GET", ONE_SHOVEL)
def get_shovel(call: Call) -> object:
    named = {"vhost": call.path["vhost"], "component": "shovel", "name": call.path["name"]}
    return named | {"value": without_secrets(present(_value(call)))}


@routes.on("DELETE", f"{ONE_SHOVEL}/restart")
def restart_shovel(call: Call) -> None:
    shovel = present(next((s for s in _visible(call) if s.name == call.path["name"]), None))
    call.node.events.audit(call.actor, f"restarted {shovel.title}")
    shovel.start()


@routes.on("DELETE", ONE_SHOVEL)
def delete_shovel(call: Call) -> None:
    """As on RabbitMQ, it is no error if there is none."""
    if str((_value(call) or {}).get("internal")).lower() == "true":
        reason = "this shovel is protected: delete it with --force, or clear its parameter"
        raise Refusal(405, "method_not_allowed", reason)
    call.needs(call.vhost().parameters.put("shovel", call.path["name"], None, call.actor))
