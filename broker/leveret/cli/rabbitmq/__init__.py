"""RabbitMQ's command names, which the Docker image installs."""
