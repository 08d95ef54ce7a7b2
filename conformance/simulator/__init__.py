"""Drives a whole broker from one seed, and checks that it loses nothing."""
