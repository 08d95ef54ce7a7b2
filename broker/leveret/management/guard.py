"""Who is asking, and whether a browser is asking on another site's behalf."""

import base64
from urllib.parse import urlsplit

from aiohttp import hdrs, web

from leveret.core.auth.identity import Identity
from leveret.core.auth.users import is_loopback
from leveret.core.base.text import to_text
from leveret.management.replies import Refusal, not_authorised
from leveret.operations.host import Host

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def is_local(request: web.Request) -> bool:
    return is_loopback(request.remote or "0.0.0.0")


async def authenticate(request: web.Request, host: Host) -> Identity:
    scheme, _, encoded = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    if scheme.lower() != "basic":
        challenge = {hdrs.WWW_AUTHENTICATE: 'Basic realm="RabbitMQ Management"'}
        raise web.HTTPUnauthorized(headers=challenge, text="")
    try:
        name, _, password = to_text(base64.b64decode(encoded)).partition(":")
    except ValueError:
        name = password = ""
    user = await host.logins.attempt(name, password, is_local=True, quietly=True)
    if user is None:
        raise Refusal(401, "not_authorized", "Not_Authorized")
    if name in host.node.tuning.loopback_users and not is_local(request):
        raise not_authorised("User can only log in via localhost")
    return user


def refuse_cross_site(request: web.Request) -> None:
    """A browser that remembers a password sends it with any site's form, but says whose it is."""
    if site := request.headers.get("Sec-Fetch-Site"):
        foreign = site not in ("same-origin", "none")
    else:
        origin = request.headers.get(hdrs.ORIGIN)
        foreign = origin is not None and urlsplit(origin).netloc != request.host
    if foreign:
        raise Refusal(403, "forbidden", "another site may not change anything here")
