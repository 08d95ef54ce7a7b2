from leveret.management.call import Call, Routes
from leveret.management.replies import reply
from leveret.operations.exports import export_node, export_vhost
from leveret.operations.imports import import_definitions, require_sections

PATHS = "/definitions", "/definitions/{vhost}", "/all-configuration"

routes = Routes(level="administrator")


@routes.on("GET", *PATHS)
async def export(call: Call) -> object:
    """In RabbitMQ's spelling even for the page, since it becomes a file."""
    is_partial = "vhost" in call.path
    return reply(await (export_vhost(call.vhost()) if is_partial else export_node(call.node)))


@routes.on("POST", *PATHS)
async def load(call: Call) -> None:
    into = call.vhost().name if "vhost" in call.path else None
    default_vhost = call.host.config.default_vhost
    require_sections(call.body.values)
    tickets, warnings = await import_definitions(
        call.node, call.body.values, into, default_vhost, call.actor
    )
    call.needs(*tickets)
    call.warnings += warnings
