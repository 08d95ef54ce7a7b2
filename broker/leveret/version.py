VERSION = "0.1.0"
# Clients branch on the version in the handshake, so it names the RabbitMQ that Leveret matches.
RABBITMQ_VERSION = "4.2.0"
REDIS_VERSION = "8.8.0"
