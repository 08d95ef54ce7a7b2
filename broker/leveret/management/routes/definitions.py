from leveret.management.call import Call, Routes
from leveret.operations.definitions import export_node, export_vhost
from leveret.operations.spreading import import_everywhere

PATHS = "/definitions", "/definitions/{vhost}", "/all-configuration"

routes = Routes(level="administrator")


@routes.on("GET", *PATHS)
def export(call: Call) -> object:
    return export_vhost(call.vhost()) if "vhost" in call.path else export_node(call.node)


@routes.on("POST", *PATHS)
async def load(call: Call) -> None:
    into = call.vhost().name if "vhost" in call.path else None
    await import_everywhere(call.host, call.body.values, into)
