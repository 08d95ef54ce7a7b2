from leveret.core.log.pages import Cold
from leveret.protocols.resp.client import QueuedCommands, RespClient
from leveret.protocols.resp.replies import NULL_ARRAY, OK, Encoded, ReplyError, encode_into, error
from leveret.protocols.resp.running import run
from leveret.protocols.resp.table import (
    EVERY_WORD,
    NO_SCRIPT,
    NOT_QUEUED,
    READ_ONLY,
    RUNS_TRANSACTION,
    WHILE_BUSY,
    Command,
)

MAX_WATCHED = 100_000
# If it has only read so far, a transaction begins again after a page, and holds up nobody.
MAX_REPEATED = 32


def multi(client: RespClient, words: list[bytes]) -> object:
    if client.transaction:
        raise error("MULTI calls can not be nested")
    client.transaction = QueuedCommands()
    return OK


def _end(client: RespClient) -> QueuedCommands:
    transaction, client.transaction = client.transaction, None
    if transaction is None:
        raise error(f"{client.command.name.upper()} without MULTI")
    return transaction


def discard(client: RespClient, words: list[bytes]) -> object:
    _end(client)
    client.unwatch()
    return OK


def execute(client: RespClient, words: list[bytes]) -> object:
    """It reaches the store in one batch. If it stops for a page half way, it locks all keys."""
    transaction = client.half_done
    if transaction is None:
        client.enter_keyspace()
        transaction = _end(client)
        for database, name in client.watched:
            database.get(name)  # Notice a key that has expired.
        if transaction.spoilt or client.watch.broken:
            client.unwatch()
            if transaction.spoilt:
                raise ReplyError("EXECABORT Transaction discarded because of previous errors.")
            return NULL_ARRAY
    client.executing, client.half_done = True, None
    try:
        _go_on(client, transaction)
    except Cold:
        _suspend(client, transaction)
        raise
    finally:
        client.executing = False
    client.unwatch()
    return Encoded(transaction.done, transaction.replies)


def _go_on(client: RespClient, transaction: QueuedCommands) -> None:
    keyspace = client.logged_in().vhost.keyspace
    for command, words in transaction.commands[transaction.done :]:
        if keyspace.is_destroyed:
            return
        transaction.reply_size = client.reply_size
        encode_into(transaction.replies, run(client, command, words), client.resp3)
        transaction.done += 1
        if keyspace.is_locked():
            client.reading.clear()


def _suspend(client: RespClient, transaction: QueuedCommands) -> None:
    keyspace = client.logged_in().vhost.keyspace
    is_cheap = transaction.done <= MAX_REPEATED and not keyspace.is_locked()
    if is_cheap and all(
        each.flags & READ_ONLY for each, _ in transaction.commands[: transaction.done]
    ):
        client.transaction, transaction.done, transaction.replies = transaction, 0, []
    else:
        client.half_done, client.reply_size = transaction, transaction.reply_size
        keyspace.lock(client, True)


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
    Command("discard", discard, 1, NOT_QUEUED | NO_SCRIPT | WHILE_BUSY),
    Command("exec", execute, 1, RUNS_TRANSACTION | NOT_QUEUED | NO_SCRIPT),
    Command("multi", multi, 1, NOT_QUEUED | NO_SCRIPT | WHILE_BUSY),
    Command("unwatch", unwatch, 1, NO_SCRIPT | WHILE_BUSY),
    Command("watch", watch, -2, NOT_QUEUED | NO_SCRIPT | WHILE_BUSY, EVERY_WORD),
]
