"""Prometheus metrics, under the names that RabbitMQ's plugin gives them."""
