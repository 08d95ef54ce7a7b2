"""The commands of the federation plugin."""

from leveret.cli.rabbitmq.tool import Commands, Failure, Row, Tool

_COLUMNS = (
    "id", "vhost", "type", "exchange", "queue", "upstream", "upstream_exchange", "upstream_queue",
    "consumer_tag", "uri", "status", "error", "local_connection", "last_changed",
)  # fmt: skip

commands = Commands()


@commands.add()
def federation_status(tool: Tool, *, only_down: bool = False) -> None:
    which = "links which are down" if only_down else "links"
    tool.announce(f"Listing federation {which} on node {tool.node}...")
    found: list[Row] = tool.api.get("federation-links", *(("state", "down") if only_down else ()))
    blanks = dict.fromkeys(_COLUMNS, "")
    tool.table([blanks | each | {"last_changed": each["timestamp"]} for each in found], _COLUMNS)


@commands.add()
def restart_federation_link(tool: Tool, link_id: str) -> None:
    tool.announce(f"Restarting federation link {link_id} on node {tool.node}")
    links = [each for each in tool.api.get("federation-links") if each["id"] == link_id]
    if not links:
        raise Failure("Link with the given ID was not found")
    for link in links:
        place = link["vhost"], link_id, link["node"]
        tool.api.send("DELETE", "federation-links", "vhost", *place, "restart")
