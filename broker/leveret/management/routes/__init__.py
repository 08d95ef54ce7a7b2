"""One module for each family of routes under /api."""

from leveret.management.routes import (
    bindings,
    clients,
    definitions,
    exchanges,
    features,
    health,
    messages,
    nodes,
    overview,
    policies,
    queues,
    redis,
    replicas,
    users,
    vhosts,
)

ROUTES = [
    route
    for module in (
        bindings, clients, definitions, exchanges, features, health, messages, nodes, overview,
        policies, queues, redis, replicas, users, vhosts,
    )
    for route in module.routes
]  # fmt: skip
