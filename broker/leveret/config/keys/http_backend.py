"""The settings of the HTTP back end."""

from urllib.parse import urlsplit

from leveret.config import values
from leveret.config.given import Given
from leveret.config.keys.listeners import read_backend_tls
from leveret.config.model import Config
from leveret.core.base.errors import StartupError

_TLS = "auth_http.ssl_options"


def read(config: Config, given: Given) -> None:
    settings = config.logins.http
    given.fill(settings, {"auth_http.http_method": ("method", values.one_of("get", "post"))})
    for subject in ("user", "vhost", "resource", "topic"):
        key = f"auth_http.{subject}_path"
        settings.urls[subject] = url = (
            given.get(key, str) or f"http://localhost:8000/auth/{subject}"
        )
        if not _is_url(url):  # It is not quoted, since it may hold a password.
            raise StartupError(f"{key} must be an address that begins with http:// or https://")
    milliseconds = values.integer(1)
    if timeout := given.get("auth_http.request_timeout", milliseconds):
        settings.request_timeout = timeout
    if timeout := given.get("auth_http.connection_timeout", milliseconds):
        settings.connection_timeout = timeout
    config.warnings += read_backend_tls(settings.tls, given, "auth_http")
    for key in (f"{_TLS}.sni", f"{_TLS}.server_name_indication"):
        if (name := given.get(key, str)) and name != "none":
            settings.server_name = name


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
