from pamqp.commands import Exchange

from leveret.core.base.table import Table
from leveret.protocols.amqp.methods.asker import Asker
from leveret.protocols.amqp.methods.channel import Handlers


def declare(
    channel: Asker,
    name: str,
    exchange_type: str,
    passive: bool,
    durable: bool,
    auto_delete: bool,
    internal: bool,
    nowait: bool,
    arguments: Table,
) -> None:
    session, ticket = channel.session, None
    if passive:
        session.find_exchange(name)
    else:
        ticket = session.declare_exchange(
            name, exchange_type, durable, auto_delete, internal, arguments
        )
    if not nowait:
        channel.reply(ticket, Exchange.DeclareOk)


def delete(channel: Asker, name: str, if_unused: bool, nowait: bool) -> None:
    ticket = channel.session.delete_exchange(name, if_unused)
    if not nowait:
        channel.reply(ticket, Exchange.DeleteOk)


def bind(
    channel: Asker, destination: str, source: str, key: str, nowait: bool, arguments: Table
) -> None:
    ticket = channel.session.bind(source, "exchange", destination, key, arguments)
    if not nowait:
        channel.reply(ticket, Exchange.BindOk)


def unbind(
    channel: Asker, destination: str, source: str, key: str, nowait: bool, arguments: Table
) -> None:
    ticket = channel.session.unbind(source, "exchange", destination, key, arguments)
    if not nowait:
        channel.reply(ticket, Exchange.UnbindOk)


HANDLERS: Handlers = {
    Exchange.Declare: declare,
    Exchange.Delete: delete,
    Exchange.Bind: bind,
    Exchange.Unbind: unbind,
}
