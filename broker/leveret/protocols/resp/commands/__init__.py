"""One module for each family of commands. A handler takes the client and the request's words."""

from leveret.protocols.resp.commands import (
    clients,
    connection,
    groups,
    inspection,
    keys,
    lists,
    pops,
    pubsub,
    reads,
    streams,
    transactions,
)
from leveret.protocols.resp.table import CommandTable

COMMANDS = CommandTable(
    [
        command
        for module in (
            clients,
            connection,
            groups,
            inspection,
            keys,
            lists,
            pops,
            pubsub,
            reads,
            streams,
            transactions,
        )
        for command in module.COMMANDS
    ]
)
