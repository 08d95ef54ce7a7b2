"""The links that run on this node. Nothing of them is imported while there is none."""

from typing import TYPE_CHECKING, Protocol, cast

from leveret.operations.host import Host

if TYPE_CHECKING:
    from leveret.links.federation.link import FederationLink
    from leveret.links.shovels.shovel import Shovel
    from leveret.links.supervisor import Supervisor


class _Linked(Protocol):
    supervisor: "Supervisor | None"


def supervisor_of(host: Host) -> "Supervisor | None":
    return cast("_Linked", host.node.interpreter).supervisor


def shovels_of(host: Host) -> "list[Shovel]":
    if (supervisor := supervisor_of(host)) is None:
        return []
    from leveret.links.shovels.shovel import Shovel

    return supervisor.links(Shovel)


def federation_links_of(host: Host) -> "list[FederationLink]":
    if (supervisor := supervisor_of(host)) is None:
        return []
    from leveret.links.federation.link import FederationLink

    return supervisor.links(FederationLink)
