from datetime import UTC, datetime, timedelta

from leveret.management.call import Call, Routes
from leveret.management.replies import bad_request, reply
from leveret.management.views.node import listeners
from leveret.operations.certificates import expiry_of
from leveret.operations.fields import Fields
from leveret.protocols.table import ALIASES

OK = {"status": "ok"}
DAYS = {"days": 1, "weeks": 7, "months": 30, "years": 365}
PROTOCOL_ALIASES = ALIASES | {"prometheus": "http/prometheus"}

routes = Routes()


def _failed(reason: str, **details: object) -> object:
    return reply({"status": "failed", "reason": reason, **details}, 503)


@routes.on("GET", "/health/checks/alarms", "/health/checks/local-alarms")
def alarms(call: Call) -> object:
    raised = [{"node": call.node.name, "resource": name} for name in call.node.alarms]
    return _failed("There are alarms in effect in the cluster", alarms=raised) if raised else OK


@routes.on(
    "GET", "/healthchecks/node", "/healthchecks/node/{node}", "/health/checks/virtual-hosts",
    "/health/checks/is-in-service", "/health/checks/ready-to-serve-clients",
    "/health/checks/metadata-store/initialized",
)  # fmt: skip
def in_service(call: Call) -> object:
    reason = call.node.alarms.get("database") or call.node.alarms.get("store")
    return _failed(reason) if reason else OK


@routes.on("GET", "/aliveness-test/{vhost}")
def aliveness(call: Call) -> object:
    call.vhost()
    return in_service(call)


@routes.on("GET", "/health/checks/node-is-quorum-critical")
def quorum_critical(call: Call) -> object:
    return OK | {"reason": "single node cluster"}


@routes.on("GET", "/health/checks/below-node-connection-limit")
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
    expired = [
        {"protocol": protocol, "certfile": tls.certfile, "certfile_expires_on": [expiry]}
        for protocol, tls in call.host.config.tls.items()
        if protocol in call.host.sockets and (expiry := expiry_of(tls.certfile)) < deadline
    ]
    return _failed("Certificates expiring", expired=expired) if expired else OK
