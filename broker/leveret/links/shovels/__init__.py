"""A shovel takes from one queue or exchange, and publishes to another."""
