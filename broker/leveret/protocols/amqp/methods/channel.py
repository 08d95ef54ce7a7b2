from collections.abc import Callable

from pamqp.commands import Channel as Methods

from leveret.core.base.errors import ChannelMisuse, Unsupported
from leveret.protocols.amqp.channel import Channel
from leveret.protocols.amqp.codec import Method

Handlers = dict[Method, Callable[..., bool | None]]


def open_again(channel: Channel, out_of_band: str) -> None:
    raise ChannelMisuse("second 'channel.open' seen")


def flow(channel: Channel, active: bool) -> None:
    if not active:
        raise Unsupported("active=false")
    channel.send(Methods.FlowOk, True)


def close(channel: Channel, code: int, text: str, class_id: int, method_id: int) -> None:
    channel.close()
    channel.send(Methods.CloseOk)
    channel.connection.forget_channel(channel.number)


HANDLERS: Handlers = {Methods.Open: open_again, Methods.Flow: flow, Methods.Close: close}
