from pamqp.commands import Tx

from leveret.core.base.errors import PreconditionFailed
from leveret.protocols.amqp.channel import Channel
from leveret.protocols.amqp.methods.channel import Handlers
from leveret.protocols.amqp.publisher import Transaction


def select(channel: Channel) -> None:
    publisher = channel.publisher
    if publisher.confirms:
        raise PreconditionFailed("cannot switch from confirm to tx mode")
    publisher.transaction = publisher.transaction or Transaction()
    channel.send(Tx.SelectOk)


def commit(channel: Channel) -> None:
    """All of it happens in this one call, and so reaches the store in one batch."""
    transaction = channel.publisher.next_transaction()
    journal = channel.session.vhost.journal
    promises, accepted = journal.promises, True
    for message, destinations, mandatory in transaction.publishes:
        remaining = [destination for destination in destinations if not destination.deleted]
        accepted &= channel.publisher.put(message, remaining, mandatory)
    settles_durable = any(delivery.entry.durable for delivery in transaction.settled())
    for taken, requeue in transaction.settlements:
        channel.deliveries.settle(taken, requeue)
    if not accepted:
        raise PreconditionFailed("partial tx completion")
    if settles_durable or journal.promises != promises:
        channel.outbox.hold_until_stored(journal)
    channel.send(Tx.CommitOk)


def rollback(channel: Channel) -> None:
    channel.deliveries.restore(channel.publisher.next_transaction().settled())
    channel.send(Tx.RollbackOk)


HANDLERS: Handlers = {Tx.Select: select, Tx.Commit: commit, Tx.Rollback: rollback}
