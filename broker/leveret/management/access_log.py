"""One line for each request, in the Common Log Format, if `management.http_log_dir` is set."""

import logging
import re
from time import strftime
from urllib.parse import quote

from aiohttp import web
from aiohttp.abc import AbstractAccessLogger

ACCESS_LOG = logging.getLogger("leveret.access")


class AccessLogger(AbstractAccessLogger):
    def log(self, request: web.BaseRequest, response: web.StreamResponse, time: float) -> None:
        path = re.sub(r"(?i)(password/).*", r"\1...", request.path)
        self.logger.info(
            '%s - - [%s] "%s %s HTTP/%d.%d" %d %d',
            request.remote, strftime("%d/%b/%Y:%H:%M:%S %z"), request.method,
            quote(path, errors="replace"), *request.version, response.status, response.body_length,
        )  # fmt: skip
