from leveret.net.connection import Connection
from leveret.protocols.amqp.connection import AmqpConnection
from leveret.protocols.amqp.methods import HANDLERS
from leveret.protocols.site import Site


def accept(site: Site) -> Connection:
    return AmqpConnection(site, HANDLERS)
