from leveret.management.call import Call, Routes
from leveret.operations.definitions import export_node, export_vhost, import_definitions

PATHS = "/definitions", "/definitions/{vhost}", "/all-configuration"

routes = Routes(level="administrator")


@routes.on("GET", *PATHS)
def export(call: Call) -> object:
    return export_vhost(call.vhost()) if "vhost" in call.path else export_node(call.node)


@routes.on("POST", *PATHS)
def load(call: Call) -> None:
    into = call.vhost().name if "vhost" in call.path else None
    default_vhost = call.host.config.default_vhost
    call.needs(*import_definitions(call.node, call.body.values, into, default_vhost))
