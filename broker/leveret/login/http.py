"""Asks a web service, with the parameters of RabbitMQ's HTTP back end."""

import asyncio
from dataclasses import replace
from urllib.parse import urlencode
from weakref import WeakValueDictionary

import aiohttp
from yarl import URL

from leveret.config.logins import HttpBackendSettings
from leveret.config.model import Config
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question
from leveret.core.base.clock import Clock
from leveret.core.base.errors import StartupError
from leveret.core.base.text import to_bytes, to_text
from leveret.login.backend import Authority, Credentials, Denied, Unanswered
from leveret.login.web import body_within
from leveret.net.tls import client_context

MAX_ANSWER_BYTES = 64 * 1024
MAX_CONNECTIONS = 2048
# At one path. So others get through if the service hangs on one user, and permissions pass logins.
MAX_FOR_ONE_USER = 256
MAX_PATIENCE_SECONDS = 300
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}

Parameters = dict[str, str | None]  # Those that are None are left out.


def create(config: Config, clock: Clock) -> Authority:
    return HttpBackend(config.logins.http)


class HttpBackend(Authority):
    def __init__(self, settings: HttpBackendSettings) -> None:
        self._settings = settings
        self.patience = min(settings.request_timeout / 1000, MAX_PATIENCE_SECONDS)
        is_nameless = settings.server_name == "disable"
        self._server_name = None if is_nameless else settings.server_name or None
        try:
            self._context = client_context(settings.tls)
        except OSError as error:
            raise StartupError(f"cannot use the files in auth_http.ssl_options: {error}") from None
        if is_nameless:  # Erlang then checks no name either.
            self._context.check_hostname = False
        self._turns: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
        self._client: aiohttp.ClientSession | None = None

    async def authenticate(self, credentials: Credentials) -> Identity:
        parameters = {
            "username": credentials.name,
            "password": credentials.password,
            "vhost": credentials.vhost,
            "client_id": credentials.client_id,
        }
        match (await self._ask("user", parameters)).split():
            case ["allow", *tags]:
                return Identity(credentials.name, tuple(tags))
            case ["deny", *_]:
                raise Denied("denied by the service")
        raise _nonsense("user")

    async def authorize(self, credentials: Credentials) -> Identity:
        """As on RabbitMQ, tags then come from the other back end alone."""
        return replace(await self.authenticate(credentials), tags=())

    async def decide(self, identity: Identity, question: Question) -> bool:
        subject = question.subject()
        match (await self._ask(subject, _parameters(identity, question))).split():
            case ["allow"]:
                return True
            case ["deny", *_]:
                return False
        raise _nonsense(subject)

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    async def _ask(self, subject: str, parameters: Parameters) -> str:
        asker = subject, parameters["username"]
        async with self._turns.setdefault(asker, asyncio.Semaphore(MAX_FOR_ONE_USER)):
            return await self._send(subject, parameters)

    async def _send(self, subject: str, parameters: Parameters) -> str:
        """No error of aiohttp's is quoted whole, since its address may hold the password."""
        given = {name: to_bytes(value) for name, value in parameters.items() if value is not None}
        key, url = f"auth_http.{subject}_path", URL(self._settings.urls[subject])
        try:
            try:
                return await self._request(key, url, urlencode(given))
            except (aiohttp.ServerDisconnectedError, ConnectionResetError):
                # The service may have closed an idle connection just as it was used again.
                return await self._request(key, url, urlencode(given))
        except aiohttp.ClientConnectorError as error:
            raise Unanswered(f"{key}: {error}") from None
        except aiohttp.ClientError as error:
            raise Unanswered(f"{key}: {type(error).__name__}") from None

    async def _request(self, key: str, url: URL, query: str) -> str:
        client = self._client = self._client or self._new_client()
        name = self._server_name if url.scheme == "https" else None
        if self._settings.method == "post":
            request = client.post(url, data=query, headers=_FORM, server_hostname=name)
        else:
            joint = "&" if url.query_string else "?"
            request = client.get(URL(f"{url}{joint}{query}", encoded=True), server_hostname=name)
        async with request as response:
            if response.status not in (200, 201):
                raise Unanswered(f"{key} answered with status {response.status}")
            body = await body_within(MAX_ANSWER_BYTES, response)
        if body is None:
            raise Unanswered(f"{key} answered with more than {MAX_ANSWER_BYTES} bytes")
        return to_text(body).lower()

    def _new_client(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._context, limit=MAX_CONNECTIONS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=self._settings.connection_timeout / 1000),
        )


def _parameters(identity: Identity, question: Question) -> Parameters:
    asker: Parameters = {"username": identity.name, "vhost": question.vhost}
    tags, client_id = " ".join(identity.tags), question.client_id
    if question.kind == "vhost":
        return asker | {"ip": question.address, "tags": tags, "client_id": client_id}
    resource = {"resource": question.kind, "name": question.name, "permission": question.action}
    if question.kind != "topic":
        return asker | resource | {"tags": tags, "client_id": client_id}
    variables = {"client_id": client_id, "username": identity.name, "vhost": question.vhost}
    topic: Parameters = {"tags": tags, "routing_key": question.key}
    return asker | resource | topic | {f"variable_map.{k}": v for k, v in variables.items()}


def _nonsense(subject: str) -> Unanswered:
    """The answer is not quoted, since a service may echo what it was sent."""
    return Unanswered(f"auth_http.{subject}_path answered neither allow nor deny")
