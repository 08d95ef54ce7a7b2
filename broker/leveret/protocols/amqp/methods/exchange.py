from pamqp.commands import Exchange

from leveret.core.base.table import Table
from leveret.protocols.amqp.channel import Channel
from leveret.protocols.amqp.methods.channel import Handlers


def declare(
    channel: Channel,
    name: str,
    exchange_type: str,
    passive: bool,
    durable: bool,
    auto_delete: bool,
    internal: bool,
    nowait: bool,
    arguments: Table,
) -> None:
    session = channel.session
    if passive:
        session.find_exchange(name)
    else:
        session.declare_exchange(name, exchange_type, durable, auto_delete, internal, arguments)
    if not nowait:
        if durable and not passive:
            channel.await_store()
        channel.send(Exchange.DeclareOk)


def delete(channel: Channel, name: str, if_unused: bool, nowait: bool) -> None:
    channel.session.delete_exchange(name, if_unused)
    channel.reply_when_stored(nowait, Exchange.DeleteOk)


def bind(
    channel: Channel, destination: str, source: str, key: str, nowait: bool, arguments: Table
) -> None:
    channel.session.bind(source, "exchange", destination, key, arguments)
    channel.reply_when_stored(nowait, Exchange.BindOk)


def unbind(
    channel: Channel, destination: str, source: str, key: str, nowait: bool, arguments: Table
) -> None:
    channel.session.unbind(source, "exchange", destination, key, arguments)
    channel.reply_when_stored(nowait, Exchange.UnbindOk)


HANDLERS: Handlers = {
    Exchange.Declare: declare,
    Exchange.Delete: delete,
    Exchange.Bind: bind,
    Exchange.Unbind: unbind,
}
