"""A socket that tells of the client behind it, and not of the proxy or node that it leads to."""

from asyncio import Transport
from collections.abc import Mapping
from typing import Any, cast


def disguised(transport: Transport, facts: Mapping[str, Any]) -> Transport:
    """`facts` go by the names of `get_extra_info`."""
    return cast("Transport", _Disguised(transport, facts))


class _Disguised:
    """It is not on the way of a message: reads never pass it, and `write` is the socket's own."""

    def __init__(self, transport: Transport, facts: Mapping[str, Any]) -> None:
        self._transport = transport
        self._facts = facts
        self.write = transport.write
        self.writelines = transport.writelines
        self.is_closing = transport.is_closing
        self.get_write_buffer_size = transport.get_write_buffer_size

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name in self._facts:
            return self._facts[name]
        return self._transport.get_extra_info(name, default)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """asyncio sends a file over TLS, as for the web page, only to a transport of its own."""
        return type(self._transport)
