from pamqp.commands import Queue

from leveret.core.base.errors import NotFound
from leveret.core.base.properties import REPLY_TO
from leveret.core.base.table import Table
from leveret.core.routing.destination import describe
from leveret.protocols.amqp.methods.asker import Asker
from leveret.protocols.amqp.methods.channel import Handlers


def name_or_last(channel: Asker, name: str) -> str:
    if not (name or channel.last_declared_queue):
        raise NotFound("no previously declared queue")
    return name or channel.last_declared_queue


def declare(
    channel: Asker,
    name: str,
    passive: bool,
    durable: bool,
    exclusive: bool,
    auto_delete: bool,
    nowait: bool,
    arguments: Table,
) -> None:
    session, ticket = channel.session, None
    if name.startswith(REPLY_TO):
        if name != REPLY_TO and name not in session.vhost.router.named:
            raise NotFound(f"no {describe('queue', name, session.vhost.name)}")
        ready, consumers = 0, 1
    else:
        if passive:
            queue = session.find_queue(name_or_last(channel, name))
            queue.touch()
        else:
            queue, ticket = session.declare_queue(name, durable, exclusive, auto_delete, arguments)
        name, ready, consumers = queue.name, queue.ready, queue.consumer_count()
    channel.last_declared_queue = name
    if not nowait:
        channel.reply(ticket, Queue.DeclareOk, name, ready, consumers)


def bind(
    channel: Asker, name: str, exchange: str, key: str, nowait: bool, arguments: Table
) -> None:
    queue = name_or_last(channel, name)
    ticket = channel.session.bind(
        exchange, "queue", queue, key if name or key else queue, arguments
    )
    if not nowait:
        channel.reply(ticket, Queue.BindOk)


def unbind(channel: Asker, name: str, exchange: str, key: str, arguments: Table) -> None:
    queue = name_or_last(channel, name)
    ticket = channel.session.unbind(
        exchange, "queue", queue, key if name or key else queue, arguments
    )
    channel.reply(ticket, Queue.UnbindOk)


def purge(channel: Asker, name: str, nowait: bool) -> None:
    count, ticket = channel.session.purge_queue(name_or_last(channel, name))
    if not nowait:
        channel.reply(ticket, Queue.PurgeOk, count)


def delete(channel: Asker, name: str, if_unused: bool, if_empty: bool, nowait: bool) -> None:
    count, ticket = channel.session.delete_queue(name_or_last(channel, name), if_unused, if_empty)
    if not nowait:
        channel.reply(ticket, Queue.DeleteOk, count)


HANDLERS: Handlers = {
    Queue.Declare: declare,
    Queue.Bind: bind,
    Queue.Unbind: unbind,
    Queue.Purge: purge,
    Queue.Delete: delete,
}
