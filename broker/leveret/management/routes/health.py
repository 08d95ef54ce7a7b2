from datetime import UTC, datetime, timedelta

from leveret.management.call import OPEN, Call, Routes
from leveret.management.replies import bad_request, reply
from leveret.management.views.node import listeners
from leveret.operations.fields import Fields
from leveret.protocols.table import ALIASES

OK = {"status": "ok"}
LEADERS = "/health/checks/quorum-queues-without-elected-leaders"
DAYS = {"days": 1, "weeks": 7, "months": 30, "years": 365}
PROTOCOL_ALIASES = ALIASES | {"prometheus": "http/prometheus", "management": "http"}

routes = Routes()


def _failed(reason: str, **details: object) -> object:
    return reply({"status": "failed", "reason": reason, **details}, 503)


@routes.on("GET", "/health/checks/alarms", "/health/checks/local-alarms")
def alarms(call: Call) -> object:
    raised = [{"node": call.node.name, "resource": name} for name in call.node.alarms]
    return _failed("There are alarms in effect in the cluster", alarms=raised) if raised else OK


@routes.on(
    "GET", "/healthchecks/node", "/healthchecks/node/{node}", "/health/checks/virtual-hosts",
    "/health/checks/metadata-store/initialized",
    "/health/checks/metadata-store/initialized/with-data",
    f"{LEADERS}/all-vhosts", f"{LEADERS}/all-vhosts/pattern/{{pattern}}",
    f"{LEADERS}/vhost/{{name}}", f"{LEADERS}/vhost/{{name}}/pattern/{{pattern}}",
)  # fmt: skip
def in_service(call: Call) -> object:
    call.require_node()
    reason = call.node.alarms.get("database") or call.node.alarms.get("store")
    return _failed(reason) if reason else OK


@routes.on("GET", "/health/checks/is-in-service", level=OPEN)
def serving(call: Call) -> object:
    return _failed("the node is in maintenance mode") if call.host.is_drained else in_service(call)


@routes.on("GET", "/health/checks/ready-to-serve-clients", level=OPEN)
def ready(call: Call) -> object:
    answer = serving(call)
    return below_connection_limit(call) if answer is OK else answer


@routes.on("GET", "/health/checks/reached-target-cluster-size", level=OPEN)
def reached_cluster_size(call: Call) -> object:
    target, running = call.host.config.target_cluster_size, call.host.count_nodes()
    if running >= target:
        return OK
    return _failed(f"{running} of the {target} nodes of target_cluster_size_hint are running")


@routes.on("GET", "/aliveness-test/{vhost}")
def aliveness(call: Call) -> object:
    call.vhost()
    return in_service(call)


@routes.on("GET", "/health/checks/node-is-quorum-critical")
def quorum_critical(call: Call) -> object:
    return OK | {"reason": "single node cluster"}


@routes.on("GET", "/health/checks/below-node-connection-limit", level=OPEN)
def below_connection_limit(call: Call) -> object:
    full = len(call.node.clients) >= call.node.tuning.connection_max
    return _failed("node connection limit is reached") if full else OK


@routes.on("GET", "/health/checks/port-listener/{port}")
def port_listener(call: Call) -> object:
    port = Fields(dict(call.path)).integer("port")
    ports = sorted({each["port"] for each in listeners(call.host)})
    return (
        OK | {"port": port}
        if port in ports
        else _failed("No active listener", missing=port, ports=ports)
    )


@routes.on("GET", "/health/checks/protocol-listener/{protocols}")
def protocol_listener(call: Call) -> object:
    wanted = [
        PROTOCOL_ALIASES.get(name, name) for name in call.path["protocols"].lower().split(",")
    ]
    served = sorted(call.host.sockets)
    if missing := [name for name in wanted if name not in served]:
        return _failed("No active listener", missing=missing, protocols=served)
    return OK | {"protocols": served}


@routes.on("GET", "/health/checks/certificate-expiration/{within}/{unit}")
def certificate_expiration(call: Call) -> object:
    path = Fields(dict(call.path))
    days = path.integer("within", lowest=0) * DAYS[path.choice("unit", DAYS)]
    if days > 365_000:
        raise bad_request("the period may be at most 1000 years")
    deadline = datetime.now(UTC) + timedelta(days)
    for tls in call.host.tls.values():
        tls.refresh()
    expired = [
        {"protocol": name, "certfile": tls.settings.certfile, "certfile_expires_on": [tls.expires]}
        for name, tls in call.host.tls.items()
        if tls.expires < deadline
    ]
    return _failed("Certificates expiring", expired=expired) if expired else OK
