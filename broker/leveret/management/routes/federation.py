"""The status of federation links. Upstreams are parameters, and policies say who uses them."""

from typing import TYPE_CHECKING

from leveret.management.call import Call, Routes
from leveret.management.links import federation_links_of
from leveret.management.listing import list_rows
from leveret.management.replies import no_object

if TYPE_CHECKING:
    from leveret.links.federation.link import FederationLink

routes = Routes(level="monitor")


def _visible(call: Call) -> "list[FederationLink]":
    vhosts = set(call.vhosts())
    return [link for link in federation_links_of(call.host) if link.vhost in vhosts]


@routes.on("GET", "/federation-links", "/federation-links/{vhost}")
async def list_links(call: Call) -> object:
    return await list_rows(call, [link.status() for link in _visible(call)])


@routes.on("GET", "/federation-links/state/down", "/federation-links/{vhost}/state/down")
async def list_links_that_are_down(call: Call) -> object:
    return await list_rows(call, [link.status() for link in _visible(call) if link.error])


@routes.on("DELETE", "/federation-links/vhost/{vhost}/{id}/{node}/restart")
def restart_link(call: Call) -> None:
    call.require_node()
    links = [link for link in _visible(call) if link.id == call.path["id"]]
    if not links:
        raise no_object()
    for link in links:
        call.node.events.audit(call.actor, f"restarted the {link.title}")
        link.start()
