from leveret.management.call import Call, Routes, present
from leveret.management.listing import list_rows, with_columns
from leveret.management.views import erlang, node, totals
from leveret.version import RABBITMQ_VERSION

routes = Routes()


@routes.on("GET", "/overview")
async def overview(call: Call) -> object:
    census, vhosts = await totals.take_census(call.node), call.vhosts("monitor")
    connections = [each for each in census.connections if call.may_watch(each.user)]
    queues = [queue for vhost in vhosts for queue in vhost.queues.values()]
    shown = {
        **erlang.VERSIONS,
        "management_version": RABBITMQ_VERSION,
        "product_name": "RabbitMQ",
        "product_version": RABBITMQ_VERSION,
        "cluster_name": call.node.cluster_name(),
        "cluster_tags": {},
        "node_tags": {},
        "rates_mode": "basic",
        "sample_retention_policies": {"global": [], "basic": [], "detailed": []},
        "exchange_types": node.EXCHANGE_TYPES,
        "default_queue_type": call.node.tuning.default_queue_type,
        "disable_stats": False,
        "enable_queue_totals": False,
        "is_op_policy_updating_enabled": True,
        "statistics_db_event_queue": 0,
        "message_stats": node.add_up([node.vhost_traffic(call, census, each) for each in vhosts]),
        "queue_totals": node.add_up([node.vhost_depth(call, each) for each in vhosts]),
        "churn_rates": call.rates.details("churn", totals.churn(call.node)),
        "object_totals": {
            "connections": len(connections),
            "channels": sum(len(each.channels) for each in connections),
            "consumers": sum(len(queue.consumers) for queue in queues),
            "exchanges": sum(len(vhost.listed_exchanges()) for vhost in vhosts),
            "queues": len(queues),
        },
    }
    if call.has_level("monitor"):
        shown["node"] = call.node.name
        shown["listeners"] = node.listeners(call.host)
        shown["contexts"] = node.contexts(call.host)
    return with_columns(call, shown)


@routes.on("GET", "/nodes", level="monitor")
async def nodes(call: Call) -> object:
    return await list_rows(call, [node.show_node(call)])


@routes.on("GET", "/nodes/{node}", level="monitor")
def one_node(call: Call) -> object:
    shown = present(node.show_node(call) if call.path["node"] == call.node.name else None)
    return with_columns(call, shown)


@routes.on("GET", "/whoami")
def whoami(call: Call) -> object:
    user = present(call.user)
    return {"name": user.name, "tags": user.tags, "is_internal_user": True}


@routes.on("GET", "/cluster-name")
def cluster_name(call: Call) -> object:
    return {"name": call.node.cluster_name()}


@routes.on("PUT", "/cluster-name", level="administrator")
def set_cluster_name(call: Call) -> None:
    call.needs(call.node.set_parameter("cluster_name", call.body.name("name")))


@routes.on("GET", "/version")
def version(call: Call) -> object:
    return RABBITMQ_VERSION


@routes.on("GET", "/extensions")
@routes.on(
    "GET",
    "/feature-flags",
    "/deprecated-features",
    "/deprecated-features/used",
    level="administrator",
)
def nothing(call: Call) -> object:
    """Leveret has none of these."""
    return []
