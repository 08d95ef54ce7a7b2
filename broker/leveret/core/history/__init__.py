"""What became of recent messages, and those that the broker itself discarded."""
