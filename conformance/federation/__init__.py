"""Federation between any two brokers, each of them Leveret or RabbitMQ."""
