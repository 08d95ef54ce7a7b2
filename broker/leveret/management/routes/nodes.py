"""A node, its memory, its logins and its statistics."""

import math

from leveret.management.call import Call, Routes
from leveret.management.listing import list_rows, with_columns
from leveret.management.views.node import show_memory, show_node

routes = Routes(level="monitor")


@routes.on("GET", "/nodes")
async def nodes(call: Call) -> object:
    return await list_rows(call, [show_node(call)])


@routes.on("GET", "/nodes/{node}")
def one_node(call: Call) -> object:
    call.require_node()
    memory = {"memory": show_memory(call.host)} if call.query.flag("memory") else {}
    return with_columns(call, show_node(call) | memory)


@routes.on("GET", "/nodes/{node}/memory")
def memory(call: Call) -> object:
    call.require_node()
    return {"memory": show_memory(call.host)}


@routes.on("GET", "/nodes/{node}/memory/relative")
def memory_in_percent(call: Call) -> object:
    call.require_node()
    parts = show_memory(call.host)
    total = parts.pop("total")["rss"]
    shares = {name: math.ceil(100 * n / total) for name, n in parts.items() if name != "strategy"}
    return {"memory": {"total": 100} | shares}


@routes.on(
    "GET", "/nodes/{node}/memory/ets", "/nodes/{node}/memory/ets/{filter}",
    "/nodes/{node}/memory/ets/{filter}/relative",
)  # fmt: skip
def erlang_tables(call: Call) -> object:
    call.require_node()
    return {"ets_tables_memory": "no_tables"}


@routes.on("GET", "/auth/attempts/{node}")
def login_attempts(call: Call) -> object:
    call.require_node()
    outcomes = call.host.logins.outcomes
    return [
        {
            "protocol": protocol,
            "auth_attempts": outcomes[protocol, True] + outcomes[protocol, False],
            "auth_attempts_failed": outcomes[protocol, False],
            "auth_attempts_succeeded": outcomes[protocol, True],
        }
        for protocol in sorted({protocol for protocol, _ in outcomes})
    ]


@routes.on("GET", "/auth/attempts/{node}/source")
def login_attempts_by_source(call: Call) -> object:
    """Sources are not tracked, which is RabbitMQ's default too."""
    call.require_node()
    return []


@routes.on("DELETE", "/auth/attempts/{node}", "/auth/attempts/{node}/source")
def forget_login_attempts(call: Call) -> None:
    call.require_node()
    call.host.logins.outcomes.clear()


@routes.on("DELETE", "/reset", "/reset/{node}", level="administrator")
def forget_samples(call: Call) -> None:
    call.require_node()
    call.samples.forget()
