"""Who is asking, and whether a browser is asking on another site's behalf."""

import base64
from urllib.parse import urlsplit

from aiohttp import hdrs, web

from leveret.config.model import Config, Http
from leveret.core.auth.identity import Identity
from leveret.core.auth.users import is_loopback
from leveret.core.base.actor import API, Actor
from leveret.core.base.text import to_text
from leveret.login.backend import Credentials
from leveret.login.internal import ONLY_LOCAL
from leveret.management import dialect
from leveret.management.replies import Refusal, not_authorised
from leveret.operations.host import Host

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
NOT_TO_BE_KEPT = {"Cache-Control": "no-store"}


def is_local(request: web.Request) -> bool:
    return is_loopback(request.remote or "0.0.0.0")


async def authenticate(request: web.Request, host: Host) -> Identity:
    name, secret = _name_and_secret(request, host.config)
    vhost = request.match_info.get("vhost")
    vhost = vhost if vhost in host.node.vhosts or host.node.is_clustered else None
    credentials = Credentials(name, secret, is_local(request), vhost)
    origin = Actor("", f"{request.remote} -> {API}")
    user = await host.logins.attempt(credentials, "http", origin)
    if user is None:
        raise Refusal(401, "not_authorized", "Not_Authorized")
    if user.name in host.node.tuning.loopback_users and not credentials.is_local:
        host.logins.log_refusal(user.name, ONLY_LOCAL, origin)
        raise not_authorised("User can only log in via localhost")
    return user


def _name_and_secret(request: web.Request, config: Config) -> tuple[str, str]:
    scheme, _, value = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    if scheme.lower() == "bearer":
        return "", value.strip()
    if not scheme and dialect.HEADER in request.headers:
        # Its proxy has stopped adding a token. A challenge would have the browser ask a password.
        raise Refusal(401, "not_authorized", "Not_Authorized")
    if config.http.disable_basic_auth:
        raise not_authorised("HTTP access denied: basic auth disabled")
    if scheme.lower() != "basic":
        challenge = {hdrs.WWW_AUTHENTICATE: 'Basic realm="RabbitMQ Management"'}
        raise web.HTTPUnauthorized(headers=challenge, text="")
    try:
        name, _, password = to_text(base64.b64decode(value)).partition(":")
    except ValueError:
        return "", ""
    return name, password


def _trusted_origin(request: web.Request, http: Http) -> str | None:
    origin = request.headers.get(hdrs.ORIGIN, "null")
    is_named = origin in http.cors_origins or "*" in http.cors_origins
    return origin if is_named and origin != "null" else None


def response_headers(
    request: web.Request, response: web.StreamResponse, http: Http
) -> dict[str, str]:
    headers = SECURITY_HEADERS | http.headers
    headers[hdrs.CACHE_CONTROL] = response.headers.get(hdrs.CACHE_CONTROL, "no-cache")
    if http.cors_origins:
        headers[hdrs.VARY] = "origin"
    if origin := _trusted_origin(request, http):
        headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin
        headers[hdrs.ACCESS_CONTROL_ALLOW_CREDENTIALS] = "true"
        if request.method == hdrs.METH_OPTIONS:
            headers[hdrs.ACCESS_CONTROL_MAX_AGE] = str(http.cors_max_age)
            headers[hdrs.ACCESS_CONTROL_ALLOW_METHODS] = response.headers.get(hdrs.ALLOW, "")
            if wanted := request.headers.get(hdrs.ACCESS_CONTROL_REQUEST_HEADERS):
                headers[hdrs.ACCESS_CONTROL_ALLOW_HEADERS] = wanted
    return headers


def refuse_cross_site(request: web.Request, http: Http) -> None:
    """A browser that remembers a password sends it with any site's form, but says whose it is."""
    if _trusted_origin(request, http):
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        foreign = site not in ("same-origin", "none")
    else:
        origin = request.headers.get(hdrs.ORIGIN)
        foreign = origin is not None and urlsplit(origin).netloc != request.host
    if foreign:
        raise Refusal(403, "forbidden", "another site may not change anything here")
