"""Shovels and federation: one pump, its two kinds of ends, and those who keep it running."""
