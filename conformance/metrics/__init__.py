"""One workload, and what RabbitMQ's Prometheus plugin says after it."""
