"""Leveret, a message broker. The names here are public; every module is internal."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Broker", "BrokerError", "Explanation", "Message", "StartupError"]

if TYPE_CHECKING:
    from leveret.core.base.errors import BrokerError, StartupError
    from leveret.operations.explain import Explanation
    from leveret.testing.broker import Broker
    from leveret.testing.message import Message
else:
    _HOMES = {
        "Broker": "testing.broker",
        "BrokerError": "core.base.errors",
        "Explanation": "operations.explain",
        "Message": "testing.message",
        "StartupError": "core.base.errors",
    }

    def __getattr__(name: str) -> object:
        # Imported on first use, because pytest loads this package in every project that has it.
        if name not in _HOMES:
            raise AttributeError(f"module 'leveret' has no attribute '{name}'")
        return getattr(import_module(f"leveret.{_HOMES[name]}"), name)
