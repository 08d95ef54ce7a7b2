"""Exports definitions in RabbitMQ's format."""

from leveret.core.node import Node
from leveret.core.vhost import Vhost
from leveret.operations import descriptions
from leveret.operations.entities import Json
from leveret.operations.exact import with_exact
from leveret.operations.slices import sliced
from leveret.version import RABBITMQ_VERSION

# In the order of their import.
NODE_SECTIONS = ("vhosts", "users", "permissions", "topic_permissions", "global_parameters")
VHOST_SECTIONS = ("parameters", "policies", "exchanges", "queues", "bindings")
_HEADING = {
    "rabbit_version": RABBITMQ_VERSION,
    "rabbitmq_version": RABBITMQ_VERSION,
    "product_name": "RabbitMQ",
    "product_version": RABBITMQ_VERSION,
}


async def _vhost_sections(vhost: Vhost) -> dict[str, list[Json]]:
    exchanges, queues = list(vhost.exchanges.values()), list(vhost.queues.values())
    bindings = [binding for exchange in exchanges for binding in exchange.live_bindings()]
    return {
        "parameters": descriptions.show_parameters(vhost),
        "policies": descriptions.show_policies(vhost, operator=False),
        "queues": [
            with_exact(descriptions.show_queue(q), q.arguments)
            async for q in sliced(queues)
            if q.owner is None
        ],
        "exchanges": [
            with_exact(descriptions.show_exchange(vhost, exchange), exchange.arguments)
            async for exchange in sliced(exchanges)
            if exchange.name and not exchange.name.startswith("amq.")
        ],
        "bindings": [
            with_exact(descriptions.show_binding(vhost, binding), binding.arguments)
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
        "users": [descriptions.show_user(user) for _, user in sorted(node.users.items())],
        "vhosts": [descriptions.show_vhost(vhost) for vhost in vhosts],
        "permissions": [row for v in vhosts for row in descriptions.show_permissions(v)],
        "topic_permissions": [
            row for v in vhosts for row in descriptions.show_topic_permissions(v)
        ],
        "global_parameters": descriptions.show_global_parameters(node),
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
        "metadata": descriptions.show_vhost(vhost)["metadata"],
        "description": vhost.description,
        "limits": vhost.limits or [],
        **sections,
    }
