"""Exchanges, bindings and delays. They know destinations, and not what a queue is."""
