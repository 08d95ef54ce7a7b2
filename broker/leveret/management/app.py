"""Puts the routes on aiohttp, and is the one place that turns errors into responses."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import cast

from aiohttp import hdrs, web

from leveret.config.model import HttpListener
from leveret.core.auth.identity import NOBODY
from leveret.core.base.errors import BrokerError
from leveret.management import dialect, guard, screens
from leveret.management.access_log import ACCESS_LOG, AccessLogger
from leveret.management.backups import send_backup
from leveret.management.bodies import read_body
from leveret.management.call import OPEN, Ask, Call, Route
from leveret.management.metrics.scrape import DEFAULT, Scrapes
from leveret.management.parser_log import ParserLog
from leveret.management.rates import Samples
from leveret.management.replies import Refusal, no_object, raw_reply, refusal_for, with_warnings
from leveret.management.routes import ROUTES, controls, definitions, local
from leveret.management.screens.administrators import require_one_left
from leveret.management.views import totals
from leveret.management.views.node import CHURN, GAUGES, STORE, gauges, store_counts
from leveret.operations.host import Host
from leveret.operations.waiting import decided, stored
from leveret.protocols.table import serves_api

SAMPLE_SECONDS = 5
MAX_HEADER_BYTES = 32 * 1024  # A token may list many groups.
PAGE = Path(__file__).with_name("page")
SERVED = ROUTES + screens.ROUTES
HANDLERS = {
    (each.method, each.path): each.handler for each in SERVED + controls.routes + local.routes
}
TAKING_FILES = (*definitions.PATHS, screens.files.PATH)

WebHandler = Callable[[web.Request], Awaitable[web.StreamResponse]]

Answer = Callable[[Ask], Awaitable[web.Response]]
Dispatch = Callable[[Call, Answer], Awaitable[web.Response]]


class Management:
    def __init__(self, host: Host, dispatch: Dispatch | None) -> None:
        """`dispatch` decides who answers, if that may be another node."""
        self._host = host
        self._http = host.config.http
        self._dispatch = dispatch
        self._samples = Samples(host.started_at, self._http.retention)
        self._scrapes = Scrapes(host)
        self._runners: dict[str, web.AppRunner] = {}
        self._sign_in = None
        if host.config.logins.sign_in.registrations:
            from leveret.management.sign_in.routes import SignIn

            self._sign_in = SignIn(host, PAGE / "index.html")

    async def start(self) -> None:
        served = [name for name in self._host.sockets if serves_api(name)]
        for name in [*served, "control"] if self._host.config.control_dirs else served:
            options = self._http.listeners.get(name, HttpListener())
            runner = self._runners[name] = web.AppRunner(
                self._build(name, options),
                access_log=ACCESS_LOG if self._http.access_log_dir and name in served else None,
                access_log_class=AccessLogger,
                logger=ParserLog(self._host),
                max_field_size=MAX_HEADER_BYTES,
                shutdown_timeout=0.1,
                keepalive_timeout=options.idle_timeout / 1000,
            )
            await runner.setup()
        self._sampler = asyncio.create_task(self._sample_forever())

    def accept(self, protocol: str) -> asyncio.Protocol:
        server = self._runners[protocol].server
        assert server
        return server()

    async def stop(self) -> None:
        self._sampler.cancel()
        if self._sign_in:
            self._sign_in.close()
        for runner in self._runners.values():
            await runner.cleanup()

    def _build(self, listener: str, options: HttpListener) -> web.Application:
        application = web.Application(client_max_size=self._http.max_body_size)
        application.on_response_prepare.append(self._add_headers)
        router, is_control = application.router, listener == "control"
        is_for_metrics = listener.endswith("prometheus")
        prefix = "" if is_control else self._http.path_prefix
        scrape = _answering_errors(partial(self._scrape, listener, options), options)
        metrics_path = self._http.metrics_path if is_for_metrics else f"{prefix}/metrics"
        router.add_get(metrics_path + "{slash:/?}", scrape)
        router.add_get(metrics_path + "/{registry}{slash:/?}", scrape)
        if is_for_metrics:
            return application
        if is_control:
            backup = _answering_errors(partial(send_backup, self._host), HttpListener())
            router.add_post("/api/local/backup", backup)
        more = local.routes if is_control else controls.routes * self._host.config.test_controls
        # aiohttp takes the first that fits, and fixed words must beat names.
        for route in sorted(SERVED + more, key=lambda route: (route.path.count("{"), route.path)):
            # The default exchange may be named by nothing, between two slashes.
            path = re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", route.path)
            path = path.replace("{exchange:[^/]+}", "{exchange:[^/]*}")
            handler = _answering_errors(partial(self._handle, route, is_control), options)
            application.add_routes(
                [web.route(route.method, f"{prefix}/api{path}{{slash:/?}}", handler)]
            )
        for door in self._sign_in.routes if self._sign_in else [web.get("/", _index)]:
            handler = _answering_errors(cast(WebHandler, door.handler), options)
            application.add_routes([web.route(door.method, prefix + door.path, handler)])
        router.add_route(hdrs.METH_ANY, prefix + "/api/{rest:.*}", _no_route)
        router.add_get(f"{prefix}/page/dagre.js", _dagre)
        router.add_static(f"{prefix}/page", PAGE)
        if prefix:
            router.add_get(prefix, _add_slash)
        return application

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(guard.response_headers(request, response, self._http))

    async def _handle(
        self, route: Route, trusted: bool, request: web.Request
    ) -> web.StreamResponse:
        host, writes = self._host, route.method != "GET"
        if writes:
            guard.refuse_cross_site(request, self._http)
        if route.level == OPEN:
            return await self.answer(Ask(route.method, route.path, {}, {}, NOBODY))
        user = None if trusted else await guard.authenticate(request, host)
        ask = Ask(route.method, route.path, dict(request.match_info), dict(request.query), user)
        names = Counter(name for name, _ in request.query.items())
        ask.repeated = [name for name, count in names.items() if count > 1]
        ask.reason, ask.address = request.headers.get("X-Reason", ""), request.remote or ""
        if dialect.HEADER in request.headers:
            ask.is_page = True
            ask.path = {part: dialect.read_name(text) for part, text in ask.path.items()}
        call = Call(ask, host, self._samples)
        call.require("management")
        call.require(route.level)
        if writes:
            ask.body = await read_body(request, is_file=route.path in TAKING_FILES)
            if ask.is_page:
                require_one_left(host.node, ask)
        return await (self._dispatch(call, self.answer) if self._dispatch else self.answer(ask))

    async def answer(self, ask: Ask) -> web.Response:
        """The user's password and tags have been checked, by this node or another."""
        host = self._host
        try:
            if ask.route.startswith("/test/"):
                await host.catch_up()
            call = Call(ask, host, self._samples)
            answer = await decided(partial(HANDLERS[ask.method, ask.route], call))
            if ask.method != "GET":
                host.notify()
            await stored(call.tickets)
        except Refusal as refusal:
            return refusal.response
        except BrokerError as error:
            return refusal_for(error).response
        if answer is None:
            answer = web.Response(status=204)
        elif not isinstance(answer, web.Response):
            answer = raw_reply(call.to_json(answer))
        for warning in call.warnings:
            host.node.events.logbook.warnings.warn(warning)
        return with_warnings(answer, call.warnings)

    async def _scrape(
        self, listener: str, options: HttpListener, request: web.Request
    ) -> web.StreamResponse:
        """The management port is often public, so there the names of queues need a login."""
        host, http = self._host, self._http
        registry = request.match_info.get("registry", DEFAULT)
        names_queues = registry != DEFAULT or http.per_object_metrics
        is_exposed = listener in ("http", "https") and not guard.is_local(request)
        if listener != "control" and (http.metrics_need_login or (names_queues and is_exposed)):
            user = await guard.authenticate(request, host)
            Call(Ask("GET", "", {}, {}, user), host, self._samples).require("monitor")
        return await self._scrapes.answer(request, registry, options.compress)

    async def _sample_forever(self) -> None:
        while True:
            node = self._host.node
            sources = totals.everything(node, await totals.count_traffic(node))
            own = [(CHURN, totals.churn(node)), (STORE, store_counts(self._host))]
            with suppress(OSError):  # There may be no descriptor left to count them with.
                own.append((GAUGES, gauges(self._host)))
            await self._samples.sample(chain(own, sources), node.clock.now())
            await asyncio.sleep(SAMPLE_SECONDS)


def _answering_errors(handler: WebHandler, options: HttpListener) -> WebHandler:
    """Not a middleware: aiohttp caches those for good, which would keep stopped brokers alive."""

    async def answer(request: web.Request) -> web.StreamResponse:
        try:
            response = await handler(request)
        except Refusal as refusal:
            return refusal.response
        except BrokerError as error:
            return refusal_for(error).response
        if options.compress and response.content_length:
            response.enable_compression()
        return response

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


async def _index(request: web.Request) -> web.StreamResponse:
    return web.FileResponse(PAGE / "index.html")


async def _dagre(request: web.Request) -> web.StreamResponse:
    return web.FileResponse(str(files("xstatic.pkg.dagre") / "data" / "dagre.min.js"))


async def _add_slash(request: web.Request) -> web.StreamResponse:
    raise web.HTTPMovedPermanently(f"{request.path}/")
