from functools import partial

from pamqp.commands import Tx

from leveret.core.base.errors import PreconditionFailed
from leveret.core.publisher import Transaction
from leveret.core.queues.rereading import make_whole
from leveret.protocols.amqp.channel import Channel
from leveret.protocols.amqp.methods.channel import Handlers


def select(channel: Channel) -> None:
    publisher = channel.publisher
    if channel.confirms:
        raise PreconditionFailed("cannot switch from confirm to tx mode")
    if publisher.transaction is None:
        publisher.transaction = Transaction()
        channel.connection.wait_for(partial(make_whole, channel.holder))
    channel.send(Tx.SelectOk)


def commit(channel: Channel) -> None:
    channel.reply(channel.session.commit(channel.publisher, channel.holder), Tx.CommitOk)


def rollback(channel: Channel) -> None:
    channel.session.roll_back(channel.publisher, channel.holder)
    channel.reply(None, Tx.RollbackOk)


HANDLERS: Handlers = {Tx.Select: select, Tx.Commit: commit, Tx.Rollback: rollback}
