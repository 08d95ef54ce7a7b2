"""What only the control socket may ask for."""

import signal

from leveret.config import values
from leveret.management.call import Call, Routes
from leveret.management.replies import bad_request, not_authorised
from leveret.management.views.node import listeners

routes = Routes(level="administrator")


@routes.on("GET", "/local/ping")
def ping(call: Call) -> object:
    return {"node": call.node.name, "alarms": call.node.alarms, "listeners": listeners(call.host)}


@routes.on("PUT", "/local/limits")
def set_limits(call: Call) -> None:
    """Until the next start. Each is a size, or else a share of the machine's memory."""
    resources, body = call.host.resources, call.body
    for name in ("memory_limit", "disk_limit"):
        try:
            if name in body:
                setattr(resources, name, values.size(body.text(name)))
            elif f"{name}_share" in body:
                setattr(
                    resources,
                    name,
                    int(values.share(body.text(f"{name}_share")) * resources.total_memory),
                )
        except ValueError as error:
            raise bad_request(f"expected {error}") from None
    resources.check()


@routes.on("POST", "/local/authenticate")
async def authenticate(call: Call) -> None:
    name, password = call.body.text("name"), call.body.text("password")
    if not await call.host.logins.attempt(name, password, is_local=True, quietly=True):
        raise not_authorised("invalid credentials")


@routes.on("POST", "/local/stop")
def stop(call: Call) -> None:
    signal.raise_signal(signal.SIGTERM)
