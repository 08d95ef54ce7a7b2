"""Logins and permissions from an LDAP directory, with the queries of RabbitMQ's plugin."""
