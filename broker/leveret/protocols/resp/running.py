"""The way of one command: it is admitted, run, tried again if it has had to wait, and answered."""

import logging
from functools import partial
from typing import Final

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import BrokerError
from leveret.core.keys.pause import OVERDUE_SCRIPT
from leveret.core.log.pages import Cold
from leveret.core.routing.exchange import BRIDGE
from leveret.core.session import Session
from leveret.protocols.resp import table
from leveret.protocols.resp.client import QueuedCommands, RespClient
from leveret.protocols.resp.errand import Errand
from leveret.protocols.resp.foresight import foresee
from leveret.protocols.resp.replies import Raw, ReplyError, as_reply, error, shown
from leveret.protocols.resp.table import Command

# A script that needs unforeseen permissions holds up its vhost for at most this long in all.
VERDICT_SECONDS: Final = 0.25
WORD_OVERHEAD: Final = 64
BUSY: Final = "BUSY Redis is busy running a script. You can only call SCRIPT KILL."
_QUEUED: Final = Raw(b"+QUEUED\r\n")
# Clients expect the first three. The others follow a line that is in the log already.
_NOT_LOGGED: Final = (
    "BUSYGROUP", "NOSCRIPT", "ERR UNKNOWN SUBCOMMAND 'MAINT_NOTIFICATIONS'",
    "EXECABORT", "WRONGPASS",
)  # fmt: skip


def execute(client: RespClient, words: list[bytes]) -> None:
    """A request, as it comes from the socket."""
    transaction = client.transaction
    try:
        command = client.commands.find(words)
        _admit(client, command)
        if transaction is not None and not command.flags & table.NOT_QUEUED:
            _queue(client, transaction, command, words)
            return
    except (ReplyError, BrokerError) as refusal:
        if transaction is not None:
            transaction.spoilt = True
        client.answer(_refuse(client, words[0], refusal))
        return
    _attempt(client, command, words)


def _admit(client: RespClient, command: Command[RespClient]) -> None:
    flags, session = command.flags, client.session
    if session is None:
        if not flags & table.BEFORE_LOGIN:
            raise ReplyError("NOAUTH Authentication required.")
        return
    if client.subscriptions and not client.resp3 and not flags & table.WHILE_SUBSCRIBED:
        raise error(
            f"Can't execute '{command.name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / "
            "PING / QUIT / RESET are allowed in this context"
        )
    if may_add(client, command):
        client.node.require_no_alarm()
    if session.vhost.keyspace.pause.script == OVERDUE_SCRIPT and not flags & table.WHILE_BUSY:
        if not flags & table.RUNS_TRANSACTION:
            raise ReplyError(BUSY)
        client.transaction = None
        client.unwatch()
        raise ReplyError(f"EXECABORT Transaction discarded because of: {BUSY}")


def may_add(client: RespClient, command: Command[RespClient]) -> bool:
    """A queue that is bound to the bridge keeps what is published."""
    if command.flags & table.CROSSES_BRIDGE:
        return bool(client.logged_in().vhost.exchanges[BRIDGE].bindings)
    return command.flags & table.GROWS != 0


def _queue(
    client: RespClient,
    transaction: QueuedCommands,
    command: Command[RespClient],
    words: list[bytes],
) -> None:
    transaction.size += sum([len(word) + WORD_OVERHEAD for word in words])
    if transaction.size > client.max_request:
        raise error(f"the transaction is larger than the limit of {client.max_request} bytes")
    transaction.commands.append((command, words))
    client.answer(_QUEUED)


def _attempt(client: RespClient, command: Command[RespClient], words: list[bytes]) -> None:
    if not client.is_half_done():
        client.reply_size, client.script_seconds, client.is_running = 0, 0.0, True
    try:
        reply = run(client, command, words)
    except Cold as cold:
        client.is_running = client.is_half_done()
        retry = partial(_retry, client, command, words)
        client.errand = Errand(client.node.scheduler, cold, client.reading, retry)
        return
    client.finish_command(reply)


def _retry(client: RespClient, command: Command[RespClient], words: list[bytes]) -> None:
    keyspace, was_half_done = client.logged_in().vhost.keyspace, client.is_half_done()
    client.errand = None
    try:
        _attempt(client, command, words)
    except Exception:
        client.half_done = client.rest_of_script = None
        client.fail()
    if was_half_done and not client.is_half_done():
        keyspace.unlock()
    if client.deaf:
        client.release()
    elif not client.has_errand():
        client.go_on()


def run(client: RespClient, command: Command[RespClient], words: list[bytes]) -> object:
    """Also for each command of a transaction or a script. It raises Cold, or returns the reply."""
    client.command, session, changes = command, client.session, client.count_changes()
    try:
        if session is not None and session.is_judged_outside:
            _foresee(client, session, command, words)
        if command.flags & table.ALL_KEYS:
            client.enter_keyspace()
        if client.executing and may_add(client, command):
            _require_room_in_commit(client)
        reply = command.handler(client, words)
    except (ReplyError, BrokerError) as failure:
        reply = _refuse(client, words[0], failure)
    except Undecided as undecided:
        raise wait_on(client, undecided) from None
    has_changed = client.session is session and client.count_changes() != changes
    if has_changed or command.flags & table.ALL_KEYS:
        client.await_all_keys()
    if command.flags & table.GROWS:
        client.has_added = True
    return reply


def _foresee(
    client: RespClient, session: Session, command: Command[RespClient], words: list[bytes]
) -> None:
    if client.executing or client.is_half_done():
        return
    client.verdicts_due = 0.0
    if command.flags & table.RUNS_TRANSACTION and client.transaction is not None:
        foresee(session, client.transaction.commands)
    elif command.flags & table.RUNS_SCRIPT or len(command.keys.among(words)) > 2:
        foresee(session, [(command, words)])


def wait_on(client: RespClient, undecided: Undecided) -> Cold:
    """It waits as for a page."""
    if client.executing:
        client.verdicts_due = client.verdicts_due or client.loop.time() + VERDICT_SECONDS
        client.loop.call_at(client.verdicts_due, undecided.give_up)
    return Cold(undecided.when_over)


def _require_room_in_commit(client: RespClient) -> None:
    """A short command can add much, as COPY does, and a script can have any number of them."""
    limit = 2 * client.max_request
    if client.logged_in().vhost.journal.unwritten > limit:
        raise error(f"a script or a transaction may add at most {limit} bytes")


def _refuse(client: RespClient, name: bytes, failure: Exception) -> ReplyError:
    """Where the reply quotes arguments, the log does not: they may be secret."""
    reply = as_reply(failure)
    reason = str(reply).partition(", with args")[0].partition(" option '")[0]
    if not reason.upper().startswith(_NOT_LOGGED):
        text = f"refused {shown(name).upper()!r}: {reason!r}"
        client.write_log(client.logbook.commands, logging.WARNING, text, text)
    return reply
