"""Where the protocols that a plugin turns on listen, and WebSocket's settings."""

from leveret.config import values
from leveret.config.given import Attributes, Given
from leveret.config.keys.listeners import (
    read_endpoint,
    read_listeners,
    read_proxied,
    read_tls,
    read_whole,
)
from leveret.config.model import Config, Endpoint

_STREAM_KEYS: Attributes = {
    "frame_max": ("frame_max", values.integer(0, 2**31 - 1)),
    "heartbeat": ("heartbeat", values.integer(0, 2**31 - 1)),
    "advertised_host": ("advertised_host", str),
    "advertised_tls_host": ("advertised_tls_host", str),
    "advertised_port": ("advertised_port", values.port),
    "advertised_tls_port": ("advertised_tls_port", values.port),
}
_FRAME_KINDS = values.one_of("text", "binary")
_WEBSOCKET_KEYS: Attributes = {
    "ws_path": ("path", lambda text: "/" + text.removeprefix("/")),
    "max_connections": ("max_connections", values.integer(0)),
    "ws_opts.compress": ("compress", values.boolean),
    "ws_opts.max_frame_size": ("max_frame_size", values.integer(1)),
    "ws_opts.idle_timeout": ("idle_timeout", values.integer(0)),
}
_WEB_STOMP_KEYS: Attributes = {
    "ws_frame": ("sends_text", lambda text: _FRAME_KINDS(text) == "text"),
    "use_http_auth": ("use_http_auth", values.boolean),
}
# RabbitMQ has no default for these, but its manual uses them.
_TLS_PORTS = {"mqtt": 15676, "stomp": 15673}


def read(config: Config, given: Given) -> None:
    config.configured_plugins += [
        plugin for plugin in config.plugin_listeners if given.has_any(_family_of(plugin))
    ]
    given.fill(config.streams, _STREAM_KEYS, "stream.")
    for name in ("stream", "mqtt", "stomp"):
        config.tls[f"{name}/ssl"] = config.tls["amqp/ssl"]
        read_proxied(config, given, f"{name}.proxy_protocol", name, f"{name}/ssl")
        listeners = config.plugin_listeners[f"rabbitmq_{name}"]
        for kind, listener in (("tcp", name), ("ssl", f"{name}/ssl")):
            read_listeners(listeners, given, f"{name}.listeners.{kind}", listener)
    for name in config.websockets:
        _read_websocket(config, given, name)
    given.fill(config.websockets["stomp"], _WEB_STOMP_KEYS, "web_stomp.")


def _family_of(plugin: str) -> str:
    return plugin.removeprefix("rabbitmq_")


def _read_websocket(config: Config, given: Given, name: str) -> None:
    family, settings = f"web_{name}", config.websockets[name]
    given.fill(settings, _WEBSOCKET_KEYS, f"{family}.")
    given.get(f"{family}.allow_origins", values.one_of("none"))
    settings.origins += given.each(f"{family}.allow_origins.*", str).values()
    read_tls(config, given, f"{family}.ssl", f"https/web-{name}")
    read_proxied(config, given, f"{family}.proxy_protocol", f"http/web-{name}", f"https/web-{name}")
    listeners = config.plugin_listeners[f"rabbitmq_{family}"]
    [usual] = listeners[f"http/web-{name}"]
    if name == "stomp" and (port := given.get("web_stomp.port", values.port)) is not None:
        usual = Endpoint(port)
    for kind, scheme, default in (
        ("tcp", "http", usual),
        ("ssl", "https", Endpoint(_TLS_PORTS[name])),
    ):
        whole = read_whole(given, f"{family}.{kind}.listener")
        endpoint = read_endpoint(given, f"{family}.{kind}", whole[0] if whole else default)
        if kind == "tcp" or given.has_any(f"{family}.ssl"):
            listeners[f"{scheme}/web-{name}"] = [] if whole == () else [endpoint]
