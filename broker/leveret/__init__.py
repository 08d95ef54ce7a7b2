"""Leveret, an AMQP 0-9-1 message broker. The names here are public; every module is internal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leveret.testing.broker import Broker

__all__ = ["Broker"]


def __getattr__(name: str) -> object:
    # Imported on first use, because pytest loads this package in every project that installs it.
    if name == "Broker":
        from leveret.testing.broker import Broker

        return Broker
    raise AttributeError(f"module 'leveret' has no attribute '{name}'")
