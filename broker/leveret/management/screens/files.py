"""What a file of definitions holds, for the question before its import."""

from leveret.management.call import Call, Routes
from leveret.operations.entities import Json
from leveret.operations.exports import NODE_SECTIONS, VHOST_SECTIONS
from leveret.operations.imports import require_sections

PATH = "/page/definitions"

routes = Routes(level="administrator")


def rows_of(definitions: Json, section: str) -> list[Json]:
    """Whatever is malformed is left for the import to refuse."""
    rows = definitions.get(section)
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


@routes.on("POST", PATH)
def describe(call: Call) -> object:
    require_sections(call.ask.body)
    sections = {name: rows_of(call.ask.body, name) for name in NODE_SECTIONS + VHOST_SECTIONS}
    contents = [row for name in VHOST_SECTIONS for row in sections[name]]
    is_whole = any(sections[name] for name in NODE_SECTIONS) or any("vhost" in r for r in contents)
    vhosts = {str(row.get("vhost", call.host.config.default_vhost)) for row in contents}
    vhosts |= {str(row.get("name")) for row in sections["vhosts"]}
    return {
        "counts": {name: len(rows) for name, rows in sections.items() if rows},
        "vhosts": sorted(vhosts) if is_whole else None,
        "replaced_users": sorted(
            call.node.users.keys() & {str(row.get("name")) for row in sections["users"]}
        ),
    }
