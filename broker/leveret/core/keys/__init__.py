"""Redis's lists and streams, on the same logs and journal as queues."""
