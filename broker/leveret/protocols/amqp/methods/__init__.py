"""One module for each class of methods.

A handler takes the channel and then the method's fields in their order. It may return False to be
called again when the connection resumes.
"""

from leveret.protocols.amqp.methods import basic, channel, confirm, exchange, queue, tx

HANDLERS = {
    method.index: handler
    for module in (basic, channel, confirm, exchange, queue, tx)
    for method, handler in module.HANDLERS.items()
}
