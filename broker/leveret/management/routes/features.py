"""Feature flags, and deprecated features."""

from leveret.core.node import Node
from leveret.management.call import Call, Routes
from leveret.management.replies import bad_request
from leveret.operations.entities import Json
from leveret.operations.slices import sliced

# On RabbitMQ they mark the steps of a rolling upgrade. Tools look for them, and all are on here.
FLAGS = {
    "required": """
        classic_mirrored_queue_version classic_queue_type_delivery_support
        direct_exchange_routing_v2 drop_unroutable_metric empty_basic_get_metric feature_flags_v2
        implicit_default_bindings listener_records_in_ets maintenance_mode_status
        message_containers quorum_queue restart_streams stream_filtering stream_queue
        stream_sac_coordinator_unblock_group stream_single_active_consumer
        stream_update_config_command tracking_records_in_ets user_limits virtual_host_metadata
    """,
    "stable": """
        detailed_queues_endpoint khepri_db message_containers_deaths_v2 quorum_queue_non_voters
        rabbit_exchange_type_local_random rabbitmq_4.0.0 rabbitmq_4.1.0 rabbitmq_4.2.0
    """,
}
STABILITY = {name: stability for stability, names in FLAGS.items() for name in names.split()}
DEPRECATED = (
    "global_qos", "management_metrics_collection", "queue_master_locator",
    "transient_nonexcl_queues",
)  # fmt: skip
REMOVED = ("classic_queue_mirroring", "ram_node_type")

routes = Routes(level="monitor")


def _common(name: str) -> Json:
    return {"name": name, "desc": "", "doc_url": "", "provided_by": "rabbit"}


@routes.on("GET", "/feature-flags")
def list_flags(call: Call) -> object:
    return [
        _common(name)
        | {"state": "enabled", "stability": stability, "callbacks": []}
        | {"require_level": "hard" if stability == "required" else "none"}
        | {"experiment_level": "supported"}
        for name, stability in sorted(STABILITY.items())
    ]


@routes.on("PUT", "/feature-flags/{name}/enable", level="administrator")
def enable_flag(call: Call) -> None:
    if call.path["name"] not in STABILITY:
        raise bad_request("unsupported")


def _deprecated(node: Node, name: str) -> Json:
    return _common(name) | {
        "state": "denied" if name in (*REMOVED, *node.tuning.disabled) else "permitted",
        "deprecation_phase": "removed" if name in REMOVED else "permitted_by_default",
    }


@routes.on("GET", "/deprecated-features")
def list_deprecated(call: Call) -> object:
    return [_deprecated(call.node, name) for name in DEPRECATED + REMOVED]


@routes.on("GET", "/deprecated-features/used")
async def list_deprecated_in_use(call: Call) -> object:
    """As on RabbitMQ, only the use of this one is looked for."""
    async for queue in sliced(call.node.queues()):
        if not queue.durable and queue.owner is None:
            return [_deprecated(call.node, "transient_nonexcl_queues")]
    return []
