"""The settings of the HTTP back end."""

from leveret.config import values
from leveret.config.given import Attributes, Given
from leveret.config.keys.listeners import read_backend_tls
from leveret.config.model import Config
from leveret.core.base.errors import StartupError

_TLS = "auth_http.ssl_options"
_KEYS: Attributes = {
    "http_method": ("method", values.one_of("get", "post")),
    "request_timeout": ("request_timeout", values.integer(1)),
    "connection_timeout": ("connection_timeout", values.integer(1)),
}


def read(config: Config, given: Given) -> None:
    settings = config.logins.http
    given.fill(settings, _KEYS, "auth_http.")
    for subject in ("user", "vhost", "resource", "topic"):
        key = f"auth_http.{subject}_path"
        settings.urls[subject] = url = (
            given.get(key, str) or f"http://localhost:8000/auth/{subject}"
        )
        if not values.web_scheme(url):  # It is not quoted, since it may hold a password.
            raise StartupError(f"{key} must be an address that begins with http:// or https://")
    config.warnings += read_backend_tls(settings.tls, given, "auth_http")
    for key in (f"{_TLS}.sni", f"{_TLS}.server_name_indication"):
        if (name := given.get(key, str)) and name != "none":
            settings.server_name = name
