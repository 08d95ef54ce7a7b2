"""Calls a running broker's API, over its control socket or over HTTP."""

import base64
import http.client
import json
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

import click

from leveret.cli.output import printable
from leveret.config.places import control_address


class NoAnswer(click.ClickException):
    exit_code = 69


class ApiRefusal(click.ClickException):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(printable(reason))
        self.status = status


class _LocalConnection(http.client.HTTPConnection):
    def __init__(self, folders: list[Path], timeout: float | None) -> None:
        super().__init__("localhost", timeout=timeout)
        self._folders = folders

    def connect(self) -> None:
        for folder in self._folders:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.settimeout(self.timeout)
            try:
                with control_address(folder) as address:
                    return self.sock.connect(address)
            except OSError:
                self.sock.close()
                if folder == self._folders[-1]:
                    raise
        return None


class Api:
    def __init__(
        self, target: list[Path] | str, timeout: float | None = None, *, keeps_open: bool = False
    ) -> None:
        """`target` is where a control socket may be, or a URL that may hold a name and password."""
        self._keeps_open = keeps_open  # If so, its owner calls `close`.
        self._headers = {"Content-Type": "application/json"}
        self._connection: http.client.HTTPConnection
        if isinstance(target, list):
            self._connection = _LocalConnection(target, timeout)
            self._prefix, self._where = "", f"through {target[-1]}"
            return
        try:
            url = urlsplit(target)
            kind = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}[
                url.scheme
            ]
            self._connection = kind(url.hostname or "localhost", url.port, timeout=timeout)
        except (KeyError, ValueError, http.client.InvalidURL):
            raise click.UsageError(
                "the URL must look like http://user:password@host:15672"
            ) from None
        login = unquote(f"{url.username or 'guest'}:{url.password or 'guest'}")
        self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._prefix, self._where = url.path.rstrip("/"), f"at {url.netloc.rpartition('@')[2]}"

    def get(self, *path: str, **query: object) -> Any:
        return self.send("GET", *path, query=query)

    def send(
        self,
        method: str,
        *path: str,
        body: object = None,
        query: dict[str, object] | None = None,
        reason: str = "",
        warns: bool = True,
    ) -> Any:
        """`body` is sent as JSON, unless it is bytes. A client that this closes hears `reason`."""
        explanation = {"X-Reason": printable(reason).encode()} if reason else {}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with self.stream(method, *path, data=data, query=query, headers=explanation) as response:
            for warning in response.headers.get_all("X-Leveret-Warning", []) if warns else ():
                click.echo(f"warning: {printable(warning)}", err=True)
            return self._read(response)

    @contextmanager
    def stream(
        self,
        method: str,
        *path: str,
        data: bytes | None = None,
        query: dict[str, object] | None = None,
        headers: dict[str, bytes] | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """An answer that is no refusal, with its body still to be read."""
        escaped = "/".join(quote(part, safe="", errors="surrogateescape") for part in path)
        with ExitStack() as ending:
            connection = ending.enter_context(closing(self._connection))
            with self._reaching():
                target = f"{self._prefix}/api/{escaped}?{urlencode(query or {})}"
                connection.request(method, target, data, self._headers | (headers or {}))
                response = connection.getresponse()
            with response:
                if response.status >= 400:
                    raise self._refusal(response, path)
                yield response
            if self._keeps_open:
                ending.pop_all()

    def close(self) -> None:
        self._connection.close()

    def _read(self, response: http.client.HTTPResponse) -> Any:
        with self._reaching():
            text = response.read()
            is_plain_error = response.status >= 400 and not text.startswith(b"{")
            return None if is_plain_error else json.loads(text or "null")

    def _refusal(self, response: http.client.HTTPResponse, path: tuple[str, ...]) -> ApiRefusal:
        answer = self._read(response)
        reason = str(answer.get("reason") if isinstance(answer, dict) else response.reason)
        vague = response.status == 404 and " " not in reason.replace("Not Found", "")
        return ApiRefusal(response.status, f"not found: {' '.join(path)}" if vague else reason)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise NoAnswer(printable(f"cannot reach a broker {self._where}: {cause}")) from None
