"""The addresses at which a browser arrives, from a provider or from a link. They are RabbitMQ's."""

import asyncio
import html
import json
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from aiohttp import hdrs, web
from yarl import URL

from leveret.config.sign_in import SignInSettings
from leveret.management import guard
from leveret.management.bodies import REQUEST_SECONDS
from leveret.management.replies import bad_request
from leveret.management.sign_in.flow import TOKEN
from leveret.management.sign_in.steps import MAX_BODY_BYTES

_PREFERENCES = ("strict_auth_mechanism", "preferred_auth_mechanism")
_ARRIVAL = """<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8" />
    <title>Leveret</title>
    <link rel="icon" href="{home}page/icon.svg" />
    <script type="module" src="{home}page/arrival.js"></script>
  </head>
  <body></body>
</html>
"""


class Doors:
    """Addresses are relative, since a proxy may have put the page under any path."""

    def __init__(self, settings: SignInSettings, index: Path) -> None:
        self._settings = settings
        self._index = index.read_text("utf-8")
        portals = [each.portal for each in settings.registrations if each.portal]
        self._portals = {str(URL(portal).origin()): portal for portal in portals}
        self._exit = portals[0] if portals else None

    async def index(self, request: web.Request) -> web.StreamResponse:
        """A proxy that adds a token to this request adds it to all, so the page needs no copy."""
        is_proxied = request.headers.get(hdrs.AUTHORIZATION, "").lower().startswith("bearer ")
        ways = {
            "providers": [
                {"id": each.id, "label": each.label, "portal": each.portal}
                for each in self._settings.registrations
            ],
            "takesPasswords": self._settings.takes_passwords,
            "proxied": {"exit": self._exit} if is_proxied else None,
        }
        return _document(self._index, ways=ways | _preferences(request, {}))

    async def after_login(self, request: web.Request) -> web.StreamResponse:
        return _document(_ARRIVAL.format(home="../../"))

    async def after_logout(self, request: web.Request) -> web.StreamResponse:
        return _redirect("../../")

    async def login(self, request: web.Request) -> web.StreamResponse:
        """A posted token goes back in the body, and so into no address and no cookie."""
        if "access_token" in request.query:
            raise web.HTTPMethodNotAllowed(request.method, [hdrs.METH_POST])
        form = await _read_form(request.clone(client_max_size=MAX_BODY_BYTES))
        if "access_token" not in form:
            query = urlencode(_preferences(request, form))
            return _redirect(f"./?{query}" if query else "./")
        if not TOKEN.fullmatch(token := form["access_token"].strip()):
            raise bad_request("access_token is not a token")
        portal = self._portals.get(request.headers.get(hdrs.ORIGIN, ""))
        posted = {"token": token, "exit": portal or self._exit, "isForeign": portal is None}
        return _document(_ARRIVAL.format(home=""), posted=posted)


async def _read_form(request: web.Request) -> dict[str, str]:
    try:
        body = await asyncio.wait_for(request.read(), REQUEST_SECONDS)
    except (TimeoutError, ConnectionError):
        raise bad_request("the form did not arrive") from None
    return dict(parse_qsl(body.decode("latin-1")))


def _preferences(request: web.Request, form: dict[str, str]) -> dict[str, str]:
    found = {
        name: form.get(name) or request.query.get(name) or request.headers.get(f"x-{name}", "")
        for name in _PREFERENCES
    }
    return {name: value for name, value in found.items() if value and value.isprintable()}


def _document(text: str, **data: object) -> web.Response:
    given = "".join(
        f' data-{name}="{html.escape(json.dumps(each))}"' for name, each in data.items()
    )
    return web.Response(
        text=text.replace("<body>", f"<body{given}>"),
        content_type="text/html",
        headers=guard.NOT_TO_BE_KEPT,
    )


def _redirect(location: str) -> web.Response:
    return web.Response(status=302, headers={hdrs.LOCATION: location})
