"""Exchanges and queues that get messages from their like in other brokers."""
