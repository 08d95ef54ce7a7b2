"""The same configuration and the same logins, on RabbitMQ and on Leveret."""
