"""What the broker holds, in the JSON shapes of RabbitMQ's API."""
