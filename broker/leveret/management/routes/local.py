"""What only the control socket may ask for."""

import os

from leveret.config import values
from leveret.config.keys.logs import LEVELS
from leveret.config.plugins import EVENT_PLUGIN
from leveret.core.base.errors import ConnectionForced, StartupError
from leveret.login.backend import Credentials
from leveret.management.call import Call, Routes
from leveret.management.replies import Refusal, bad_request, not_authorised
from leveret.management.views.node import listeners, optional_plugins
from leveret.net.connection import Connection
from leveret.operations.entities import put_vhost
from leveret.operations.fields import Fields

routes = Routes(level="administrator")


@routes.on("GET", "/local/ping")
def ping(call: Call) -> object:
    facts = {"node": call.node.name, "pid": os.getpid(), "alarms": call.node.alarms}
    facts["suspended"] = call.host.listeners.suspended
    return facts | {"listeners": listeners(call.host), "running": True, "failure": None}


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


@routes.on("PUT", "/local/log-level")
def set_log_level(call: Call) -> None:
    call.host.on_log_level(call.body.choice("level", LEVELS))


@routes.on("GET", "/local/plugins")
def list_plugins(call: Call) -> object:
    return optional_plugins(call.host)


@routes.on("PUT", "/local/plugins/{plugin}")
async def switch_plugin(call: Call) -> None:
    plugin, wanted = call.path["plugin"], call.body.flag("enabled")
    if plugin == EVENT_PLUGIN:
        _switch_event_exchange(call, wanted)
    elif plugin in call.host.config.plugin_listeners:
        await _switch_listeners(call, plugin, wanted)
    else:
        raise bad_request(f"there is no plugin '{plugin}' that can be switched")
    call.node.events.audit(call.actor, f"{'enabled' if wanted else 'disabled'} {plugin}")
    call.needs(*call.node.pending())


async def _switch_listeners(call: Call, plugin: str, wanted: bool) -> None:
    host, own = call.host, call.host.config.plugin_listeners[plugin]
    for name, endpoints in own.items():
        if not wanted:
            host.listeners.remove(name)
        elif name not in host.config.listeners:
            try:
                await host.listeners.add(name, endpoints)
            except StartupError as error:
                raise Refusal(503, "service_unavailable", str(error)) from None
    call.node.vitals.ports = {name: at[0].port for name, at in host.listeners.picked.items() if at}
    for client in [] if wanted else list(call.node.clients):
        if isinstance(client, Connection) and client.listener in own:
            client.disconnect(ConnectionForced(f"{plugin} is disabled"))


def _switch_event_exchange(call: Call, wanted: bool) -> None:
    node, config = call.node, call.host.config
    if wanted:
        if not config.store_url:  # In a cluster, the vhost may be another node's.
            put_vhost(node, config.vhost_for_events(), Fields({}), call.actor)
        node.enable_events(config.vhost_for_events())
    else:
        node.disable_events()


@routes.on("POST", "/local/suspend_listeners")
def suspend_listeners(call: Call) -> None:
    call.host.listeners.suspend()


@routes.on("POST", "/local/resume_listeners")
async def resume_listeners(call: Call) -> None:
    try:
        await call.host.listeners.resume()
    except StartupError as error:
        raise Refusal(503, "service_unavailable", str(error)) from None


@routes.on("POST", "/local/drain")
def drain(call: Call) -> None:
    call.host.is_drained = True
    suspend_listeners(call)
    for client in list(call.node.clients):
        client.disconnect(ConnectionForced("Node was put into maintenance mode"))


@routes.on("POST", "/local/revive")
async def revive(call: Call) -> None:
    await resume_listeners(call)
    call.host.is_drained = False


@routes.on("DELETE", "/local/login-cache")
def clear_login_cache(call: Call) -> None:
    call.host.logins.clear_cache()


@routes.on("POST", "/local/authenticate")
async def authenticate(call: Call) -> None:
    name, password = call.body.text("name"), call.body.text("password")
    if not await call.host.logins.attempt(Credentials(name, password, is_local=True), "cli"):
        raise not_authorised("invalid credentials")


@routes.on("POST", "/local/stop")
def stop(call: Call) -> None:
    call.host.on_wish("stop")


@routes.on("POST", "/local/stop_app")
def stop_app(call: Call) -> None:
    call.host.on_wish("stop_app")


@routes.on("POST", "/local/start_app")
def start_app(call: Call) -> None:
    """It runs already. While it does not, `server/standby.py` answers."""


@routes.on("POST", "/local/reset")
def reset(call: Call) -> None:
    raise Refusal(409, "running", "the application is running: run 'rabbitmqctl stop_app' first")
