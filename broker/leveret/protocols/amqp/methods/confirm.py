from pamqp.commands import Confirm

from leveret.core.base.errors import PreconditionFailed
from leveret.protocols.amqp.channel import Channel
from leveret.protocols.amqp.confirms import Confirms
from leveret.protocols.amqp.methods.channel import Handlers


def select(channel: Channel, nowait: bool) -> None:
    publisher = channel.publisher
    if publisher.transaction:
        raise PreconditionFailed("cannot switch from tx to confirm mode")
    if not channel.confirms:
        channel.confirms = Confirms(channel.outlet, channel.number, channel.counters)
        publisher.confirming = True
    if not nowait:
        channel.send(Confirm.SelectOk)


HANDLERS: Handlers = {Confirm.Select: select}
