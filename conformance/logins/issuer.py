"""An OAuth 2 provider on loopback. It mints tokens, and serves its keys over HTTPS."""

import functools
import json
import ssl
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import trustme
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.algorithms import get_default_algorithms
from jwt.utils import base64url_encode

from conformance.logins.web import QuietServer

AUDIENCE = "rabbitmq"
DISCOVERY = "/.well-known/openid-configuration"
ALGORITHMS = get_default_algorithms()


def scopes(*bare):
    return [f"{AUDIENCE}.{each}" for each in bare]


EVERYTHING = scopes("configure:*/*", "write:*/*/*", "read:*/*/*")


class Key(NamedTuple):
    id: str | None
    algorithm: str
    private: object  # For HMAC, the secret's bytes.

    def pem(self):
        public = self.private.public_key()
        return public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

    def jwk(self):
        public = self.private if isinstance(self.private, bytes) else self.private.public_key()
        named = {} if self.id is None else {"kid": self.id}
        return ALGORITHMS[self.algorithm].to_jwk(public, as_dict=True) | named

    def mint(self, lifetime=3600, header=None, **claims):
        """By default ann may do everything, and has no tag. A claim of None is left out."""
        usual = {"sub": "ann", "aud": AUDIENCE, "scope": EVERYTHING}
        usual["exp"] = int(time.time()) + lifetime
        header = {"typ": "JWT", "alg": self.algorithm, "kid": self.id} | (header or {})
        signed = b".".join(_segment(each) for each in (header, usual | claims))
        signature = ALGORITHMS[self.algorithm].sign(signed, self.private)
        return (signed + b"." + base64url_encode(signature)).decode()


def _segment(fields):
    given = {name: value for name, value in fields.items() if value is not None}
    return base64url_encode(json.dumps(given).encode())


@functools.cache
def rsa_key():
    """There is one, since it takes long to make."""
    return Key("rsa", "RS256", rsa.generate_private_key(65537, 2048))


def new_key(key_id):
    return Key(key_id, "ES256", ec.generate_private_key(ec.SECP256R1()))


class Request(NamedTuple):
    method: str
    path: str
    parameters: dict  # Of the query, and of a form.
    headers: object


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        address, issuer = urlsplit(self.path), self.server.issuer
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        parameters = dict(parse_qsl(address.query) + parse_qsl(form))
        request = Request(self.command, address.path, parameters, self.headers)
        issuer.asked.append(request)
        answer = issuer.routes.get(request.path, lambda request: (404, {}, {}))(request)
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()

    def do_OPTIONS(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


class Issuer:
    """Each of `routes` is given a Request, in a thread of its own. It gives a body, as text or
    for JSON, or else a status, headers and a body."""

    def __init__(self, key=None):
        self.keys = [key or rsa_key()]  # Those that it publishes. The last one signs.
        self.asked = []
        self.routes = {DISCOVERY: self.discovery, "/keys": self.key_set}
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.authority = trustme.CA()
        self.cacertfile = self.folder / "authority.pem"
        self.authority.cert_pem.write_to_path(self.cacertfile)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority.issue_cert("localhost").configure_cert(context)
        self._server = QuietServer(("127.0.0.1", 0), _Handler)
        self._server.issuer = self
        self._server.socket = context.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self.url = f"https://localhost:{self._server.server_port}"
        # All that a broker needs but `auth_backends`.
        self.settings = (
            f"auth_oauth2.resource_server_id = {AUDIENCE}\n"
            f"auth_oauth2.issuer = {self.url}\n"
            f"auth_oauth2.https.cacertfile = {self.cacertfile}\n"
        )

    def mint(self, lifetime=3600, **claims):
        return self.keys[-1].mint(lifetime, **{"iss": self.url} | claims)

    def rotate(self):
        """It goes on publishing the older keys, until they are taken out of `keys`."""
        self.keys.append(new_key(f"after-{self.keys[-1].id}"))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def discovery(self, request):
        return {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
        }

    def key_set(self, request):
        return {"keys": [key.jwk() for key in self.keys]}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def __exit__(self, *exception):
        self.stop()
        self._folder.cleanup()
