"""Redis's types and channels, on the same logs and journal as queues."""
