"""The routes by which the page takes the steps of a code flow. They need no login."""

import logging
import re
from collections.abc import Awaitable

from aiohttp import web

from leveret.config.sign_in import is_web_address
from leveret.login.backend import Denied, Unanswered
from leveret.management import guard
from leveret.management.bodies import read_body
from leveret.management.replies import Refusal, bad_request, no_object, reply
from leveret.management.sign_in.flow import CodeFlow, ProviderRefused
from leveret.operations.entities import Json
from leveret.operations.fields import Fields
from leveret.operations.host import Host

MAX_BODY_BYTES = 64 * 1024
MAX_UNDERWAY = 100
# Not 502, for which the page would blame the broker, and a proxy might send a page of its own.
FAILED_DEPENDENCY = 424


class SignInSteps:
    def __init__(self, host: Host) -> None:
        self._host = host
        registrations = host.config.logins.sign_in.registrations
        self._flows = {each.id: CodeFlow(each) for each in registrations if not each.portal}
        self._underway = 0

    async def take(self, request: web.Request) -> web.StreamResponse:
        guard.refuse_cross_site(request, self._host.config.http)
        body = Fields(await read_body(request.clone(client_max_size=MAX_BODY_BYTES), is_file=False))
        name = body.text("id")
        if name not in self._flows:
            raise bad_request("the broker does not offer that way to log in")
        if self._underway >= MAX_UNDERWAY:
            raise Refusal(429, "busy", "too many logins are waiting for the provider")
        self._underway += 1
        try:
            response = reply(await _step(self._flows[name], request.match_info["step"], body))
        except Unanswered as failure:
            self._log(logging.ERROR, name, f"gave no answer: {failure}")
            reason = "the provider is down, or cannot be used. The broker's log says why"
            raise Refusal(FAILED_DEPENDENCY, "provider_down", reason) from None
        except ProviderRefused as refusal:
            self._log(logging.WARNING, name, f"refused: {refusal} {refusal.detail!r}")
            raise bad_request(f"the provider refused: {refusal}") from None
        except Denied as refusal:
            raise bad_request(str(refusal)) from None
        finally:
            self._underway -= 1
        response.headers.update(guard.NOT_TO_BE_KEPT)
        return response

    def close(self) -> None:
        for flow in self._flows.values():
            flow.close()

    def _log(self, level: int, name: str, what: str) -> None:
        text = f"the page's provider for '{name}' {what}"
        self._host.node.events.logbook.backends.write(level, text, "page", text)


def _step(flow: CodeFlow, step: str, body: Fields) -> Awaitable[Json]:
    def text(name: str) -> str:
        if not re.fullmatch(r"[ -~]+", value := body.text(name)):
            raise bad_request(f"'{name}' must be printable ASCII")
        return value

    if not is_web_address(home := text("home")):
        raise bad_request("'home' must be the page's address")
    match step:
        case "begin":
            return flow.begin(home)
        case "finish":
            issuer = text("iss") if "iss" in body else None
            return flow.finish(home, text("code"), text("verifier"), issuer)
        case "renew":
            return flow.renew(home, text("refresh_token"))
    raise no_object()
