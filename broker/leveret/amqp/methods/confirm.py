from pamqp.commands import Confirm

from leveret.amqp.channel import Channel
from leveret.amqp.confirms import Confirms
from leveret.amqp.methods.channel import Handlers
from leveret.core.errors import PreconditionFailed


def select(channel: Channel, nowait: bool) -> None:
    publisher = channel.publisher
    if publisher.transaction:
        raise PreconditionFailed("cannot switch from tx to confirm mode")
    if not publisher.confirms:
        journal = channel.session.vhost.journal
        publisher.confirms = Confirms(channel.outbox, channel.number, journal, channel.counters)
    if not nowait:
        channel.send(Confirm.SelectOk)


HANDLERS: Handlers = {Confirm.Select: select}
