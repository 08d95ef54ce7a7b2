from leveret.core.auth.users import Permission
from leveret.management.call import Call, Routes
from leveret.management.listing import list_objects, with_columns
from leveret.management.replies import Refusal, written
from leveret.management.views.node import show_vhost
from leveret.management.views.totals import take_census
from leveret.operations import entities

PROTECTION = "/vhosts/{vhost}/deletion/protection"

routes = Routes(level="administrator")


@routes.on("GET", "/vhosts", level="management")
async def list_vhosts(call: Call) -> object:
    census = await take_census(call.node)
    return await list_objects(
        call,
        call.vhosts("monitor"),
        lambda vhost: show_vhost(call, census, vhost),
        {"name": lambda vhost: vhost.name},
    )


@routes.on("GET", "/vhosts/{vhost}")
async def get_vhost(call: Call) -> object:
    return with_columns(call, show_vhost(call, await take_census(call.node), call.vhost()))


@routes.on("PUT", "/vhosts/{vhost}")
def put_vhost(call: Call) -> object:
    existed = call.path["vhost"] in call.node.vhosts
    call.needs(*entities.put_vhost(call.node, call.path["vhost"], call.body, call.actor))
    if call.user and call.user.name in call.node.users and not existed:
        everything = Permission(call.user.name, ".*", ".*", ".*")
        call.needs(entities.permit(call.vhost(), everything, call.actor))
    return written(existed)


@routes.on("DELETE", "/vhosts/{vhost}")
def delete_vhost(call: Call) -> None:
    vhost = call.vhost()
    if vhost.is_protected:
        reason = (
            f"Refusing to delete virtual host '{vhost.name}' because it is protected from deletion"
        )
        raise Refusal(412, "precondition_failed", reason)
    call.needs(call.node.delete_vhost(vhost, call.actor))


@routes.on("POST", PROTECTION)
@routes.on("DELETE", PROTECTION)
def set_protection(call: Call) -> None:
    vhost = call.vhost()
    vhost.is_protected = call.ask.method == "POST"
    vhost.announce(call.actor, is_new=False)
    call.needs(vhost.save())


@routes.on("POST", "/vhosts/{vhost}/start/{node}")
def start_vhost(call: Call) -> None:
    """One that exists is running."""
    call.vhost()


@routes.on("GET", "/vhost-limits", "/vhost-limits/{vhost}", level="management")
def list_limits(call: Call) -> object:
    return [
        {"vhost": vhost.name, "value": vhost.limits}
        for vhost in call.vhosts("monitor")
        if vhost.limits
    ]


@routes.on("PUT", "/vhost-limits/{vhost}/{limit}")
def put_limit(call: Call) -> None:
    vhost, change = call.vhost(), {call.path["limit"]: call.body.integer("value")}
    call.needs(entities.set_vhost_limits(vhost, change, call.actor))


@routes.on("DELETE", "/vhost-limits/{vhost}/{limit}")
def delete_limit(call: Call) -> None:
    vhost = call.vhost()
    limits = {name: value for name, value in vhost.limits.items() if name != call.path["limit"]}
    call.needs(vhost.set_limits(limits, call.actor))
