"""Checks that hold a broker to what RabbitMQ does, and to its promises."""
