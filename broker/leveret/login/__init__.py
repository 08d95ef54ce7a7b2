"""Turns credentials into an identity, for every protocol and for the management API."""
