"""The routes that place replicas. A queue has one member here, on its vhost's node."""

from aiohttp import web

from leveret.management.call import Call, Routes
from leveret.management.replies import Refusal, bad_request, reply

QUEUE = "/queues/quorum/{vhost}/{queue}"

routes = Routes(level="administrator")


def _require_own(call: Call, node: str) -> None:
    if node != call.node.name:
        raise bad_request("Node is not a cluster member")


def _require_member(call: Call) -> None:
    call.require_keys("node")
    if call.queue().type != "quorum":
        raise bad_request("classic_queue_not_supported")
    _require_own(call, call.body.text("node"))


@routes.on("GET", QUEUE + "/status", level="management")
def status(call: Call) -> object:
    if call.queue().type != "quorum":
        return reply({"status": "failed", "reason": "classic_queue_not_supported"}, 503)
    raft = ("Last Log Index", "Last Written", "Last Applied", "Commit Index", "Snapshot Index")
    member = {"Node Name": call.node.name, "Raft State": "leader", "Membership": "voter"}
    return [member | dict.fromkeys((*raft, "Term", "Machine Version"), 0)]


@routes.on("POST", QUEUE + "/replicas/add")
def add_member(call: Call) -> None:
    _require_member(call)


@routes.on("DELETE", QUEUE + "/replicas/delete")
def delete_member(call: Call) -> None:
    _require_member(call)
    raise Refusal(503, "service_unavailable", "last_node")


@routes.on("POST", "/queues/quorum/replicas/on/{node}/grow")
def grow(call: Call) -> None:
    _require_own(call, call.path["node"])


@routes.on("DELETE", "/queues/quorum/replicas/on/{node}/shrink")
def shrink(call: Call) -> object:
    call.warnings.append("no queue was shrunk, since each has only one member")
    return web.Response(status=202)


@routes.on("POST", "/rebalance/queues")
def rebalance(call: Call) -> None:
    """A cluster keeps its vhosts balanced by itself."""


@routes.on("POST", "/queues/{vhost}/{queue}/actions", level="management")
def act(call: Call) -> None:
    """RabbitMQ 4 has no action left either: they were for mirrors."""
    call.queue()
    call.require_keys("action")
    raise bad_request(f"unknown action {call.body.text('action')!r}")
