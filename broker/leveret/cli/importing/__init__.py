"""`leveret import`, which takes over a running RabbitMQ."""
