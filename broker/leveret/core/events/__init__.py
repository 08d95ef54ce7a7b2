"""Something has changed, and by whom: for the log, and for RabbitMQ's event exchange.

`resources`, `administration` and `traffic` have a function for each kind of change.
"""
