"""The authorization code flow with PKCE, on the page's behalf.

A browser on plain HTTP cannot hash, and should not know the client's secret. The page keeps the
state and the verifier, so nothing is remembered here but the provider's endpoints.
"""

import asyncio
import base64
import hashlib
import re
import secrets
import ssl
from functools import cached_property
from typing import Any, NamedTuple

from yarl import URL

from leveret.config.sign_in import Registration, is_web_address
from leveret.core.base.errors import StartupError
from leveret.login.backend import Denied, Unanswered
from leveret.login.oauth2.fetch import context_for, fetch_json
from leveret.operations.entities import Json

CALLBACK = "js/oidc-oauth/login-callback.html"  # RabbitMQ's, which providers have on record.
TOKEN = re.compile(r"[!-~]+")  # What a header can hold.
MAX_DETAIL = 300
_SECRET_FIELDS = ("client_secret", "code", "code_verifier", "refresh_token")


class ProviderRefused(Denied):
    def __init__(self, code: str, detail: str) -> None:
        """Anyone may be told the code. The detail is for the log."""
        super().__init__(code)
        self.detail = detail


class Endpoints(NamedTuple):
    authorization: str
    token: str
    end_session: str
    issuer: str
    names_itself: bool  # In each answer, as RFC 9207 has it.


class CodeFlow:
    """`home` is the page's address as the browser has it. Each step may raise Unanswered."""

    def __init__(self, registration: Registration) -> None:
        self._client = registration
        self._discovery: asyncio.Task[Endpoints | str] | None = None

    async def begin(self, home: str) -> Json:
        """It asks the provider anew, so that nobody is sent to one that is down."""
        endpoints = await self._endpoints(anew=True)
        state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query = {
            "scope": self._client.scopes,
            **self._client.authorization_params,
            "response_type": "code",
            "client_id": self._client.client_id,
            "redirect_uri": home + CALLBACK,
            "state": state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        url = URL(endpoints.authorization).update_query(query)
        return {"url": str(url), "state": state, "verifier": verifier}

    async def finish(self, home: str, code: str, verifier: str, issuer: str | None) -> Json:
        """Raises Denied. One provider must not get a code that another has issued."""
        endpoints = await self._endpoints()
        is_named = issuer is not None or endpoints.names_itself
        if is_named and endpoints.issuer and issuer != endpoints.issuer:
            raise Denied("the answer has come from another provider than the one that was asked")
        form = {"code": code, "code_verifier": verifier, "redirect_uri": home + CALLBACK}
        answer = await self._ask(endpoints, home, {"grant_type": "authorization_code", **form})
        return _grant(answer) | {"exit": self._exit(endpoints, home, answer.get("id_token"))}

    async def renew(self, home: str, refresh_token: str) -> Json:
        """Raises Denied. What the answer leaves out stays as it was."""
        endpoints = await self._endpoints()
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        answer = await self._ask(endpoints, home, form)
        hint = answer.get("id_token")
        return _grant(answer) | ({"exit": self._exit(endpoints, home, hint)} if hint else {})

    def close(self) -> None:
        if self._discovery:
            self._discovery.cancel()

    @cached_property
    def _context(self) -> ssl.SSLContext:
        """The API is loaded after the start, and must work whatever is wrong here."""
        try:
            return context_for(self._client.provider)
        except StartupError as error:
            raise Unanswered(str(error)) from None

    async def _endpoints(self, *, anew: bool = False) -> Endpoints:
        """A crowd shares one request."""
        latest = self._discovery
        if latest is None or (latest.done() and (anew or isinstance(latest.result(), str))):
            latest = self._discovery = asyncio.create_task(self._discover())
        found = await asyncio.shield(latest)
        if isinstance(found, str):
            raise Unanswered(f"discovery: {found}")
        return found

    async def _discover(self) -> Endpoints | str:
        """Or why it has failed. Endpoints that are configured hold even then."""
        known = self._client.provider
        try:
            status, found = await fetch_json(self._client.metadata_url, self._context)
            failure = "it names no endpoints" if status == 200 else f"status {status}"
        except Unanswered as error:
            found, failure = {}, str(error)
        endpoints = Endpoints(
            known.authorization_endpoint or _address(found, "authorization_endpoint"),
            known.token_endpoint or _address(found, "token_endpoint"),
            _address(found, "end_session_endpoint") or known.end_session_endpoint,
            # Reached by another name, a provider may call itself by that.
            "" if known.authorization_endpoint else str(found.get("issuer", "")),
            found.get("authorization_response_iss_parameter_supported") is True,
        )
        return endpoints if endpoints.authorization and endpoints.token else failure

    async def _ask(self, endpoints: Endpoints, home: str, form: dict[str, str]) -> Json:
        client, headers = self._client, {"Accept": "application/json"}
        form = client.token_params | form | {"client_id": client.client_id}
        if client.client_secret:
            form["client_secret"] = client.client_secret
        else:  # A provider that has the page on record as a browser's app may insist on this.
            headers["Origin"] = str(URL(home).origin())
        status, answer = await fetch_json(endpoints.token, self._context, form, headers)
        token, code = answer.get("access_token"), answer.get("error")
        if status == 200 and isinstance(token, str) and TOKEN.fullmatch(token):
            return answer
        if status < 500 and status != 429 and re.fullmatch(r"[a-z_]{1,64}", str(code)):
            detail = str(answer.get("error_description", ""))
            for secret in filter(None, map(form.get, _SECRET_FIELDS)):
                detail = detail.replace(secret, "...")
            raise ProviderRefused(str(code), detail[:MAX_DETAIL])
        raise Unanswered(f"its token endpoint gave no token, with status {status}")

    def _exit(self, endpoints: Endpoints, home: str, id_token: object) -> str | None:
        if not endpoints.end_session:
            return None
        query = {"client_id": self._client.client_id, "post_logout_redirect_uri": home}
        if isinstance(id_token, str):
            query["id_token_hint"] = id_token
        return str(URL(endpoints.end_session).update_query(query))


def _address(document: dict[str, Any], name: str) -> str:
    url = document.get(name)
    return url if isinstance(url, str) and is_web_address(url) else ""


def _grant(answer: Json) -> Json:
    grant: Json = {"token": answer["access_token"]}
    if isinstance(refresh_token := answer.get("refresh_token"), str):
        grant["refresh_token"] = refresh_token
    if re.fullmatch(r"[1-9][0-9]{0,9}", seconds := str(answer.get("expires_in"))):
        grant["seconds"] = int(seconds)
    return grant
