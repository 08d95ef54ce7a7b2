"""aiohttp logs a traceback for each request that it cannot parse, and quotes the request."""

import logging
from typing import Any

from aiohttp.http_exceptions import HttpProcessingError

from leveret.core.base.actor import API, Actor
from leveret.core.events.logbook import note
from leveret.operations.host import Host


class ParserLog(logging.Logger):
    """Sums those, and passes on the rest."""

    def __init__(self, host: Host) -> None:
        super().__init__("aiohttp.server", logging.WARNING)
        self.parent = logging.getLogger(self.name)
        self._host = host

    def exception(self, msg: object, *args: object, **options: Any) -> None:
        error = options.get("exc_info")
        if isinstance(error, HttpProcessingError):
            origin = Actor("", f"{args[0]} -> {API}" if args else API)
            text = f": refused a malformed request: {type(error).__name__}"
            note(self._host.node.events.logbook.connections, logging.WARNING, origin, text, text)
        else:
            super().exception(msg, *args, **options)
