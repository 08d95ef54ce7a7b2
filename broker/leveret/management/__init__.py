"""The HTTP front end: RabbitMQ's management API, its metrics, and the web page."""
