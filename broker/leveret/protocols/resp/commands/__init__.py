"""One module for each family of commands. A handler takes the client and the request's words."""

from leveret.protocols.resp.commands import (
    catalogue,
    clients,
    combinations,
    conduct,
    configuration,
    connection,
    counters,
    databases,
    deletions,
    expiry,
    fields,
    groups,
    hashes,
    idempotency,
    information,
    inspection,
    keys,
    lists,
    pops,
    pubsub,
    ranges,
    reads,
    scripts,
    sets,
    sorted_sets,
    streams,
    strings,
    subsequence,
    transactions,
    trimming,
)
from leveret.protocols.resp.table import CommandTable

# By Redis's names for the groups.
_MODULES = {
    "connection": [clients, conduct, connection],
    "generic": [databases, expiry, keys],
    "hash": [fields, hashes],
    "list": [lists, pops],
    "pubsub": [pubsub],
    "scripting": [scripts],
    "server": [catalogue, configuration, information],
    "set": [sets],
    "sorted-set": [combinations, ranges, sorted_sets],
    "stream": [deletions, groups, idempotency, inspection, reads, streams, trimming],
    "string": [counters, strings, subsequence],
    "transactions": [transactions],
}
_GROUPS = {
    group: [each for module in modules for each in module.COMMANDS]
    for group, modules in _MODULES.items()
}
COMMANDS = CommandTable({group: catalogue.with_help(each) for group, each in _GROUPS.items()})
