"""Puts the core, a store and the front ends together on an event loop."""
