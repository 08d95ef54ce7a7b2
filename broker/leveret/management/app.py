"""Puts the routes on aiohttp, and is the one place that turns errors into responses."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import hdrs, web

from leveret.core.base.errors import BrokerError
from leveret.management import guard, metrics
from leveret.management.call import Ask, Call, Route
from leveret.management.rates import SAMPLE_SECONDS, Rates
from leveret.management.replies import Refusal, bad_request, no_object, refusal_for, reply
from leveret.management.routes import ROUTES, controls, local
from leveret.management.views import totals
from leveret.operations.fields import Fields
from leveret.operations.host import Host
from leveret.operations.waiting import stored

PAGE = Path(__file__).with_name("page")
MAX_REQUEST_BYTES = 64 * 1024 * 1024
REQUEST_SECONDS = 60
HANDLERS = {
    (each.method, each.path): each.handler for each in ROUTES + controls.routes + local.routes
}

WebHandler = Callable[[web.Request], Awaitable[web.StreamResponse]]

Answer = Callable[[Ask], Awaitable[web.Response]]
Dispatch = Callable[[Call, Answer], Awaitable[web.Response]]


class Management:
    def __init__(self, host: Host, dispatch: Dispatch | None) -> None:
        """`dispatch` decides who answers, if that may be another node."""
        self._host = host
        self._dispatch = dispatch
        self._rates = Rates(host.started_at)
        self._runners: dict[str, web.AppRunner] = {}

    async def start(self) -> None:
        applications = {
            "http": self._public(),
            "http/prometheus": self._application("", open_to_all=True),
            "control": self._api("", [*ROUTES, *local.routes], trusted=True),
        }
        for name, application in applications.items():
            runner = web.AppRunner(
                application,
                access_log=None,
                shutdown_timeout=0.1,
                keepalive_timeout=REQUEST_SECONDS,
            )
            await runner.setup()
            self._runners[name] = runner
        self._sampler = asyncio.create_task(self._sample_forever())

    def accept(self, protocol: str) -> asyncio.Protocol:
        server = self._runners["http" if protocol == "https" else protocol].server
        assert server
        return server()

    async def stop(self) -> None:
        self._sampler.cancel()
        for runner in self._runners.values():
            await runner.cleanup()

    def _application(self, prefix: str, *, open_to_all: bool) -> web.Application:
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.on_response_prepare.append(_add_security_headers)
        scrape = _answering_errors(partial(self._scrape, open_to_all))
        for path in ("/metrics", "/metrics/{endpoint:per-object|detailed}"):
            application.router.add_get(prefix + path, scrape)
        return application

    def _api(self, prefix: str, routes: list[Route], *, trusted: bool) -> web.Application:
        application = self._application(prefix, open_to_all=trusted)
        # aiohttp takes the first that fits, and fixed words must beat names.
        for route in sorted(routes, key=lambda route: (route.path.count("{"), route.path)):
            path = re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", route.path)
            handler = _answering_errors(partial(self._handle, route, trusted))
            application.add_routes(
                [web.route(route.method, f"{prefix}/api{path}{{slash:/?}}", handler)]
            )
        application.router.add_route(hdrs.METH_ANY, prefix + "/api/{rest:.*}", _no_route)
        return application

    def _public(self) -> web.Application:
        config = self._host.config
        routes = ROUTES + controls.routes if config.test_controls else ROUTES
        application = self._api(config.path_prefix, routes, trusted=False)
        application.router.add_get(f"{config.path_prefix}/", _index)
        application.router.add_static(f"{config.path_prefix}/page", PAGE)
        if config.path_prefix:
            application.router.add_get(config.path_prefix, _add_slash)
        return application

    async def _handle(
        self, route: Route, trusted: bool, request: web.Request
    ) -> web.StreamResponse:
        host, writes = self._host, route.method != "GET"
        if writes:
            guard.refuse_cross_site(request)
        user = None if trusted else (await guard.authenticate(request, host)).name
        ask = Ask(route.method, route.path, dict(request.match_info), dict(request.query), user)
        ask.reason = request.headers.get("X-Reason", "")
        call = Call(ask, host, self._rates)
        call.require("management")
        call.require(route.level)
        if writes:
            ask.body = await _read_body_in_time(request)
        return await (self._dispatch(call, self.answer) if self._dispatch else self.answer(ask))

    async def answer(self, ask: Ask) -> web.Response:
        """The user's password and tags have been checked, by this node or another."""
        host = self._host
        try:
            if ask.route.startswith("/test/"):
                await host.catch_up()
            call = Call(ask, host, self._rates)
            answer = HANDLERS[ask.method, ask.route](call)
            if inspect.isawaitable(answer):
                answer = await answer
            if ask.method != "GET":
                host.notify()
            await stored(call.tickets)
        except Refusal as refusal:
            return refusal.response
        except BrokerError as error:
            return refusal_for(error).response
        if isinstance(answer, web.Response):
            return answer
        return web.Response(status=204) if answer is None else reply(answer)

    async def _scrape(self, open_to_all: bool, request: web.Request) -> web.StreamResponse:
        """The management port is often public, so there the names of queues need a login."""
        host = self._host
        names_queues = "endpoint" in request.match_info or host.config.per_object_metrics
        if names_queues and not (open_to_all or guard.is_local(request)):
            user = (await guard.authenticate(request, host)).name
            Call(Ask("GET", "", {}, {}, user), host, self._rates).require("monitor")
        return await metrics.scrape(host, request)

    async def _sample_forever(self) -> None:
        while True:
            node = self._host.node
            await self._rates.sample(
                totals.everything(node, await totals.take_census(node)), node.clock.now()
            )
            await asyncio.sleep(SAMPLE_SECONDS)


async def _read_body_in_time(request: web.Request) -> dict[str, Any]:
    try:
        return await asyncio.wait_for(_read_body(request), REQUEST_SECONDS)
    except TimeoutError:
        raise Refusal(408, "timeout", "the body took too long to arrive") from None


async def _read_body(request: web.Request) -> dict[str, Any]:
    if request.content_type == "multipart/form-data":  # Definitions, as `curl -F` sends them.
        upload = (await request.post()).get("file")
        data = upload.file.read() if isinstance(upload, web.FileField) else b""
    else:
        data = await request.read() or b"{}"
    try:
        return Fields(json.loads(data)).values
    except (ValueError, RecursionError):
        raise bad_request("not_json") from None


def _answering_errors(handler: WebHandler) -> WebHandler:
    """Not a middleware: aiohttp caches those for good, which would keep stopped brokers alive."""

    async def answer(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except Refusal as refusal:
            return refusal.response
        except BrokerError as error:
            return refusal_for(error).response
        except web.HTTPRequestEntityTooLarge:
            return Refusal(
                413, "too_large", f"a request may have at most {MAX_REQUEST_BYTES} bytes"
            ).response

    return answer


async def _no_route(request: web.Request) -> web.StreamResponse:
    resources = request.app.router.resources()
    allowed = {method for each in resources for method in (await each.resolve(request))[1]} - {
        hdrs.METH_ANY
    }
    if not allowed:
        return no_object().response
    headers = {hdrs.ALLOW: ", ".join(sorted({*allowed, "OPTIONS"}))}
    return web.Response(status=200 if request.method == "OPTIONS" else 405, headers=headers)


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guard.SECURITY_HEADERS)


async def _index(request: web.Request) -> web.StreamResponse:
    return web.FileResponse(PAGE / "index.html")


async def _add_slash(request: web.Request) -> web.StreamResponse:
    raise web.HTTPMovedPermanently(f"{request.path}/")
