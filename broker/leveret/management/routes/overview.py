from leveret.management.call import OPEN, Call, Routes, present
from leveret.management.listing import with_columns
from leveret.management.views import erlang, node, totals
from leveret.version import RABBITMQ_VERSION

CHART_AGES = (600, 3600, 28800, 86400)

routes = Routes()


@routes.on("GET", "/overview")
async def overview(call: Call) -> object:
    census, vhosts = await totals.take_census(call.node), call.vhosts("monitor")
    connections = [each for each in census.connections if call.may_watch(each.user)]
    queues = [queue for vhost in vhosts for queue in vhost.queues.values()]
    config, http = call.host.config, call.host.config.http
    shown = {
        **erlang.VERSIONS,
        "management_version": RABBITMQ_VERSION,
        "product_name": config.product_name,
        "product_version": config.product_version or RABBITMQ_VERSION,
        "cluster_name": call.node.cluster_name(),
        "cluster_tags": call.node.parameters.get("cluster_tags") or {},
        "node_tags": config.node_tags,
        "rates_mode": http.rates_mode,
        "sample_retention_policies": {
            name: [age for age in CHART_AGES if age <= max(steps)]
            for name, steps in http.retention.items()
        },
        "exchange_types": node.EXCHANGE_TYPES,
        "default_queue_type": call.node.tuning.default_queue_type,
        "disable_stats": call.hides_stats,
        "enable_queue_totals": http.enable_queue_totals,
        "is_op_policy_updating_enabled": not http.operator_policies_locked,
        "statistics_db_event_queue": 0,
        "message_stats": node.add_up([node.vhost_traffic(call, census, each) for each in vhosts]),
        "queue_totals": node.add_up([node.vhost_depth(call, each) for each in vhosts]),
        "churn_rates": call.rates.details(node.CHURN, totals.churn(call.node)),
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


@routes.on("GET", "/whoami")
def whoami(call: Call) -> object:
    user = present(call.user)
    shown = {"name": user.name, "tags": user.tags, "is_internal_user": not user.is_judged_outside}
    minutes = call.host.config.http.session_minutes
    return shown | {"login_session_timeout": minutes} if minutes else shown


@routes.on("GET", "/cluster-name")
def cluster_name(call: Call) -> object:
    return {"name": call.node.cluster_name()}


@routes.on("PUT", "/cluster-name", level="administrator")
def set_cluster_name(call: Call) -> None:
    call.needs(call.node.set_parameter("cluster_name", call.body.name("name"), call.actor))


@routes.on("GET", "/version", level=OPEN)
def version(call: Call) -> object:
    return RABBITMQ_VERSION


@routes.on("GET", "/auth", level=OPEN)
def ways_to_log_in(call: Call) -> object:
    return call.host.config.logins.sign_in.published


@routes.on("GET", "/extensions")
def extensions(call: Call) -> object:
    """Scripts for RabbitMQ's own page."""
    return []
