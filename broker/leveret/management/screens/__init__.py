"""Routes under /api/page, for what the web page alone needs. They are not public."""

from leveret.management.screens import files, frame, links, names, objects, policies, topology

ROUTES = [
    route
    for module in (files, frame, links, names, objects, policies, topology)
    for route in module.routes
]
