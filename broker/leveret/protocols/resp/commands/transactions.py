from leveret.protocols.resp.client import QueuedCommands, RespClient
from leveret.protocols.resp.replies import NULL_ARRAY, OK, Raw, ReplyError, encode, error
from leveret.protocols.resp.table import NOT_QUEUED, Command

MAX_WATCHED = 100_000


def multi(client: RespClient, words: list[bytes]) -> object:
    if client.transaction:
        raise error("MULTI calls can not be nested")
    client.transaction = QueuedCommands()
    return OK


def _end(client: RespClient) -> QueuedCommands:
    transaction, client.transaction = client.transaction, None
    if transaction is None:
        raise error(f"{client.last_command.upper()} without MULTI")
    return transaction


def discard(client: RespClient, words: list[bytes]) -> object:
    _end(client)
    client.unwatch()
    return OK


def execute(client: RespClient, words: list[bytes]) -> object:
    """All of it happens in this one call, and so reaches the store in one batch."""
    transaction = _end(client)
    for database, name in client.watched:
        database.get(name)  # Notice a key that has expired.
    overtaken = client.watch.broken
    client.unwatch()
    if transaction.spoilt:
        raise ReplyError("EXECABORT Transaction discarded because of previous errors.")
    if overtaken:
        return NULL_ARRAY
    client.executing = True
    try:
        return [
            Raw(encode(client.run(*queued), client.resp3))
            for queued in transaction.commands
            if client.session
        ]
    finally:
        client.executing = False


def watch(client: RespClient, words: list[bytes]) -> object:
    if client.transaction:
        raise error("WATCH inside MULTI is not allowed")
    if len(client.watched) + len(words) - 1 > MAX_WATCHED:
        raise error(f"a client may watch at most {MAX_WATCHED} keys")
    database = client.database()
    for name in words[1:]:
        client.key(name, "read")
        database.watches.setdefault(name, {})[client.watch] = None
        client.watched[database, name] = None
    return OK


def unwatch(client: RespClient, words: list[bytes]) -> object:
    client.unwatch()
    return OK


COMMANDS = [
    Command("discard", discard, 1, NOT_QUEUED),
    Command("exec", execute, 1, NOT_QUEUED),
    Command("multi", multi, 1, NOT_QUEUED),
    Command("unwatch", unwatch, 1),
    Command("watch", watch, -2, NOT_QUEUED),
]
