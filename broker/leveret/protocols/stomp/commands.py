"""What each command does, other than SEND and CONNECT. Each sends its own receipt."""

from collections.abc import Callable
from functools import partial
from typing import Final

from leveret.core.base.text import to_text
from leveret.core.log.ticket import Ticket
from leveret.core.queues.rereading import await_dead_letters, make_whole
from leveret.core.queues.unacked import ACK, DISCARD, REQUEUE
from leveret.protocols.stomp.channel import StompChannel
from leveret.protocols.stomp.consuming import SEPARATOR, take_covered, unknown_tag
from leveret.protocols.stomp.faults import Complaint, Dismissal, shown
from leveret.protocols.stomp.frames import Head
from leveret.protocols.stomp.subscribing import subscribe, unsubscribe

_MAX_TAG_DIGITS: Final = 18


def ack(channel: StompChannel, head: Head) -> None:
    _settle(channel, head, ACK)


def nack(channel: StompChannel, head: Head) -> None:
    requeue = head.flag(b"requeue", channel.wire.settings.nack_requeues)
    _settle(channel, head, REQUEUE if requeue else DISCARD)


def _settle(channel: StompChannel, head: Head, outcome: int) -> None:
    wire, holder, tag = channel.wire, channel.holder, _tag_in(channel, head)
    transaction, receipt = head.headers.get(b"transaction"), head.headers.get(b"receipt")
    channel.has_settled = True
    if transaction is not None:
        channel.transactions.add_settlement(transaction, tag, outcome)
        wire.send_receipt(receipt, None)
        if outcome == DISCARD and channel.may_be_hollow:
            channel.may_be_hollow = False
            wire.wait_for(partial(make_whole, holder))
        return
    ticket = None
    if receipt is None:
        holder.settle(take_covered(holder, tag), outcome)
    else:
        holder.uncommitted.append((take_covered(holder, tag), outcome))
        ticket = holder.commit(False)
    if holder.condemned_in:
        wire.wait_for(partial(_answer_after_dead_letters, channel, receipt))
    else:
        wire.send_receipt(receipt, ticket)


def _answer_after_dead_letters(
    channel: StompChannel, receipt: bytes | None, done: Callable[[], None]
) -> None:
    def answer() -> None:
        if not channel.wire.closing:
            _send_after_all(channel, receipt)
        done()

    await_dead_letters(channel.holder, answer)


def _send_after_all(channel: StompChannel, receipt: bytes | None) -> None:
    """Once all that it has sent and settled is stored."""
    wire, journal = channel.wire, channel.session.vhost.journal
    if receipt is None:
        return
    tickets: list[Ticket | None] = [*channel.awaited]
    if channel.has_settled:
        tickets.append(journal.removals.latest())
        if not journal.failing:  # Dead letters are among these.
            tickets.append(journal.messages.latest())
    for ticket in tickets:
        wire.outlet.reply(ticket, b"")
    wire.send_receipt(receipt, None)


def _tag_in(channel: StompChannel, head: Head) -> int:
    name = b"id" if channel.wire.version == b"1.2" else b"message-id"
    given = head.headers.get(name)
    if given is None:
        detail = f'"{shown(head.command)}" must include the "{shown(name)}" header\n'
        raise Complaint("Missing header", detail)
    parts = given.rsplit(SEPARATOR, 2)
    if len(parts) != 3 or len(parts[2]) > _MAX_TAG_DIGITS or not parts[2].isdigit():
        detail = f'"{shown(head.command)}" must include a valid "{shown(name)}" header\n'
        raise Complaint("Invalid header", detail)
    if to_text(parts[0]) not in channel.holder.consumers:
        detail = f'Message with id "{shown(given)}" has no subscription'
        raise Complaint("Subscription not found", detail)
    if parts[1] != channel.wire.session_id:  # Its number is another message's here.
        raise unknown_tag(int(parts[2]))
    return int(parts[2])


def begin(channel: StompChannel, head: Head) -> None:
    channel.transactions.begin(_transaction_in(head))
    channel.wire.send_receipt(head.headers.get(b"receipt"), None)


def commit(channel: StompChannel, head: Head) -> None:
    name, receipt = _transaction_in(head), head.headers.get(b"receipt")
    channel.session.foresee_publishing(channel.transactions.find(name).messages)
    postponed = channel.transactions.end(name)
    ticket = channel.transactions.commit(postponed, receipt is not None, take_covered)
    channel.needs(ticket)
    for each in postponed.receipts:
        channel.confirm(each, ticket)
    channel.wire.send_receipt(receipt, ticket)


def abort(channel: StompChannel, head: Head) -> None:
    channel.transactions.end(_transaction_in(head))
    channel.wire.send_receipt(head.headers.get(b"receipt"), None)


def _transaction_in(head: Head) -> bytes:
    name = head.headers.get(b"transaction")
    if name is None:
        detail = f"\"{shown(head.command)}\" must include a 'transaction' header\n"
        raise Complaint("Missing transaction", detail)
    return name


def disconnect(channel: StompChannel, head: Head) -> None:
    channel.wire.release()
    _send_after_all(channel, head.headers.get(b"receipt"))
    channel.wire.hang_up()


def connect_again(channel: StompChannel, head: Head) -> None:
    raise Dismissal("Illegal command", "The connection is open already")


def refuse_unknown(channel: StompChannel, head: Head) -> None:
    raise Complaint("Bad command", f'Could not interpret command "{shown(head.command)}"\n')


HANDLERS: Final[dict[bytes, Callable[[StompChannel, Head], None]]] = {
    b"ACK": ack,
    b"NACK": nack,
    b"SUBSCRIBE": subscribe,
    b"UNSUBSCRIBE": unsubscribe,
    b"BEGIN": begin,
    b"COMMIT": commit,
    b"ABORT": abort,
    b"DISCONNECT": disconnect,
    b"CONNECT": connect_again,
    b"STOMP": connect_again,
}
