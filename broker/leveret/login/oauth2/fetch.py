"""One request to a provider. It needs neither PyJWT nor cryptography."""

import asyncio
import json
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp

from leveret.config.oauth2 import Provider
from leveret.core.base.errors import StartupError
from leveret.login.backend import Unanswered
from leveret.login.web import body_within
from leveret.net.tls import client_context

FETCH_SECONDS = 10.0
MAX_ANSWER_BYTES = 1024 * 1024


def context_for(provider: Provider) -> ssl.SSLContext:
    """Raises StartupError."""
    try:
        return client_context(provider.tls)
    except OSError as error:
        raise StartupError(f"cannot use {provider.family}.https.cacertfile: {error}") from None


async def fetch_json(
    url: str,
    context: ssl.SSLContext,
    form: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> tuple[int, dict[str, Any]]:
    """The status and the object, which is empty if the body is anything else. Raises Unanswered.

    A form is posted, and follows no redirect, since it may hold a secret.
    """
    method = "GET" if form is None else "POST"
    try:
        async with (
            asyncio.timeout(FETCH_SECONDS),
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context)) as client,
            client.request(
                method, url, data=form, headers=headers, allow_redirects=form is None
            ) as response,
        ):
            body = await body_within(MAX_ANSWER_BYTES, response)
    except TimeoutError:
        raise Unanswered(f"no answer in {FETCH_SECONDS:g} s") from None
    except aiohttp.ClientConnectorError as error:
        raise Unanswered(str(error)) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:  # It may quote the whole address.
        raise Unanswered(type(error).__name__) from None
    if body is None:
        raise Unanswered(f"its answer has more than {MAX_ANSWER_BYTES} bytes")
    return response.status, _object_in(body)


def _object_in(body: bytes) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
