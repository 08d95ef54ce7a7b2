"""How changes reach a store and come back: batches, the journal, logs and the memory budget."""
