"""One module for each family of commands. A handler takes the client and the request's words."""

from leveret.resp.commands import (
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
from leveret.resp.table import Table

COMMANDS = Table(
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
