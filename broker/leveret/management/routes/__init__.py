"""One module for each family of routes under /api."""

from leveret.management.routes import (
    bindings,
    clients,
    definitions,
    exchanges,
    health,
    messages,
    overview,
    policies,
    queues,
    redis,
    users,
    vhosts,
)

ROUTES = [
    route
    for module in (
        bindings, clients, definitions, exchanges, health, messages, overview, policies, queues,
        redis, users, vhosts,
    )
    for route in module.routes
]  # fmt: skip
