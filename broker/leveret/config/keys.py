"""What each key of rabbitmq.conf does here."""

import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leveret.config import values
from leveret.config.conf import Setting
from leveret.config.ignored import ALREADY_SO, MEANINGLESS, REFUSED
from leveret.config.model import Amount, Config, Endpoint
from leveret.core.auth.users import ALGORITHMS
from leveret.core.base.errors import StartupError
from leveret.core.base.tuning import LARGEST_MAX_MESSAGE_SIZE, MECHANISMS
from leveret.core.queues.arguments import QUEUE_TYPES

Reader = Callable[[str], Any]

_HASHING = values.one_of(*(f"rabbit_password_hashing_{name}" for name in ALGORITHMS))
_LEVELS = values.one_of("debug", "info", "notice", "warning", "error", "critical", "none")
_TLS_PREFIXES = {
    "ssl_options": "amqp/ssl", "management.ssl": "https", "management.listener.ssl_opts": "https",
}  # fmt: skip
_LISTENER_PREFIXES = {
    "management.tcp": "http", "management.listener": "http", "management.ssl": "https",
    "prometheus.tcp": "http/prometheus", "redis.tcp": "resp",
}  # fmt: skip
_DEFAULT_PORTS = {"http": 15672, "https": 15671, "http/prometheus": 15692, "resp": 6379}
_ACTIONS = ("configure", "write", "read")
_DEFINITIONS_KEYS = ("load_definitions", "management.load_definitions", "definitions.local.path")

# Key: the attribute that it sets, and how its value is read.
CONFIG_KEYS: dict[str, tuple[str, Reader]] = {
    "default_user": ("default_user", str),
    "default_pass": ("default_password", str),
    "default_vhost": ("default_vhost", str),
    "cluster.tls": ("peer_tls", values.boolean),
    "redis.vhost": ("redis_vhost", str),
    "cluster_name": ("cluster_name", str),
    "tcp_listen_options.backlog": ("backlog", values.integer(1, 65535)),
    "vm_memory_high_watermark.relative": ("memory_watermark", lambda t: Amount(0, values.share(t))),
    "vm_memory_high_watermark.absolute": ("memory_watermark", lambda t: Amount(values.size(t))),
    "total_memory_available_override_value": ("total_memory", values.size),
    "disk_free_limit.relative": ("disk_free_limit", lambda t: Amount(0, values.share(t))),
    "disk_free_limit.absolute": ("disk_free_limit", lambda t: Amount(values.size(t))),
    "management.path_prefix": ("path_prefix", lambda t: f"/{t.strip('/')}".rstrip("/")),
    "prometheus.return_per_object_metrics": ("per_object_metrics", values.boolean),
    "log.console.level": ("log_level", _LEVELS),
    "log.default.level": ("log_level", _LEVELS),
}
TUNING_KEYS: dict[str, tuple[str, Reader]] = {
    "heartbeat": ("heartbeat_seconds", values.integer(0, 65535)),
    "frame_max": ("frame_max", values.integer(4096, 2**27)),
    "channel_max": ("channel_max", values.integer(0, 65535)),
    "connection_max": ("connection_max", values.integer(1)),
    "consumer_max_per_channel": ("consumer_max_per_channel", values.integer(1)),
    "handshake_timeout": ("handshake_timeout", values.integer(1, 3_600_000)),
    "consumer_timeout": ("consumer_timeout", values.integer(1)),
    "max_message_size": ("max_message_size", values.integer(1, LARGEST_MAX_MESSAGE_SIZE)),
    "default_queue_type": ("default_queue_type", values.one_of(*QUEUE_TYPES)),
    "password_hashing_module": ("password_algorithm", lambda t: _HASHING(t).rpartition("_")[2]),
    "ssl_cert_login_from": (
        "certificate_login_from",
        values.one_of("distinguished_name", "common_name", "subject_alternative_name"),
    ),
}
TLS_KEYS: dict[str, Reader] = {
    "certfile": str,
    "keyfile": str,
    "cacertfile": str,
    "password": str,
    "verify": lambda t: values.one_of("verify_peer", "verify_none")(t) == "verify_peer",
    "fail_if_no_peer_cert": values.boolean,
}
_FAMILIES = (
    "listeners.tcp.default", "listeners.ssl.default", "loopback_users", "loopback_users.guest",
    "default_user_tags.administrator", "auth_mechanisms.1", "anonymous_login_user",
    "anonymous_login_pass", *(f"default_permissions.{action}" for action in _ACTIONS),
    *(f"{prefix}.port" for prefix in _LISTENER_PREFIXES),
    *(f"{prefix}.{name}" for prefix in _TLS_PREFIXES for name in TLS_KEYS),
)  # fmt: skip
WORKING_KEYS = [*CONFIG_KEYS, *TUNING_KEYS, *_DEFINITIONS_KEYS, *_FAMILIES]


def _within(key: str, families: tuple[str, ...] | list[str]) -> bool:
    return any(key == family or key.startswith(f"{family}.") for family in families)


def apply_settings(config: Config, settings: list[Setting]) -> None:
    """Where a key appears twice, the later one holds."""
    latest = {setting.key.lower(): setting for setting in settings}
    reader = _Settings(config)
    for key, setting in latest.items():
        try:
            understood = reader.apply(key, setting)
        except ValueError as error:
            raise StartupError(
                f"{setting.where}: {key} must be {error}, not '{setting.value}'"
            ) from None
        if understood or ALREADY_SO.get(key) == setting.value.lower():
            continue
        if _within(key, REFUSED):
            raise StartupError(f"{setting.where}: Leveret does not support {key}")
        near = difflib.get_close_matches(key, WORKING_KEYS, 1, 0.92)
        if _within(key, MEANINGLESS) and not near:
            config.warnings.append(
                f"{setting.where}: ignoring {key}, which means nothing to Leveret"
            )
            continue
        near = near or difflib.get_close_matches(key, WORKING_KEYS + MEANINGLESS, 1)
        hint = f"; did you mean '{near[0]}'?" if near else ""
        raise StartupError(f"{setting.where}: unknown key '{key}'{hint}")


class _Settings:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._begun: set[str] = set()

    def _is_first(self, family: str) -> bool:
        """The first key of a family replaces its default, and later ones add to it."""
        first = family not in self._begun
        self._begun.add(family)
        return first

    def apply(self, key: str, setting: Setting) -> bool:
        config, value = self._config, setting.value
        for keys, target in ((CONFIG_KEYS, config), (TUNING_KEYS, config.tuning)):
            if key in keys:
                setattr(target, keys[key][0], keys[key][1](value))
                return True
        if key in _DEFINITIONS_KEYS:
            config.definitions = [] if value == "none" else [Path(value)]
            return True
        return self._listener(key, value) or self._tls(key, value) or self._access(key, setting)

    def _listener(self, key: str, value: str) -> bool:
        listeners = self._config.listeners
        prefix, _, last = key.rpartition(".")
        if match := re.fullmatch(r"listeners\.(tcp|ssl)(\.[^.]+)?", key):
            protocol = "amqp" if match[1] == "tcp" else "amqp/ssl"
            if self._is_first(protocol):
                listeners[protocol] = []
            if value.lower() != "none":
                listeners[protocol].append(values.endpoint(value))
        elif prefix in _LISTENER_PREFIXES and last in ("port", "ip"):
            protocol = _LISTENER_PREFIXES[prefix]
            # As on RabbitMQ, asking only for HTTPS turns plain HTTP off.
            if self._is_first(protocol) and protocol == "https" and "http" not in self._begun:
                listeners["http"] = []
            (old,) = listeners.get(protocol) or [Endpoint(_DEFAULT_PORTS[protocol])]
            new = (
                old._replace(host=value) if last == "ip" else old._replace(port=values.port(value))
            )
            listeners[protocol] = [new]
        else:
            return False
        return True

    def _tls(self, key: str, value: str) -> bool:
        for prefix, protocol in _TLS_PREFIXES.items():
            name, tls = key.removeprefix(f"{prefix}."), self._config.tls[protocol]
            if name != key and name in TLS_KEYS:
                setattr(tls, name, TLS_KEYS[name](value))
                return True
            if name != key and name.startswith("versions."):
                tls.versions.append(values.one_of("tlsv1", "tlsv1.1", "tlsv1.2", "tlsv1.3")(value))
                return True
        return False

    def _access(self, key: str, setting: Setting) -> bool:
        config, tuning, value = self._config, self._config.tuning, setting.value
        family, _, member = key.partition(".")
        if key == "loopback_users":
            values.one_of("none")(value)
            tuning.loopback_users = frozenset()
        elif family == "loopback_users":
            user = {setting.key.partition(".")[2]}
            listed = tuning.loopback_users
            tuning.loopback_users = listed | user if values.boolean(value) else listed - user
        elif family == "default_user_tags":
            if self._is_first(family):
                config.default_tags = []
            if member and values.boolean(value):
                config.default_tags.append(member)
        elif family == "default_permissions" and member in _ACTIONS:
            config.default_permissions[_ACTIONS.index(member)] = values.pattern(value)
        elif family == "auth_mechanisms":
            earlier = () if self._is_first(family) else tuning.auth_mechanisms
            tuning.auth_mechanisms = (*earlier, values.one_of(*MECHANISMS)(value))
        elif key == "anonymous_login_user":
            password = (tuning.anonymous_login or ("", "guest"))[1]
            tuning.anonymous_login = None if value == "none" else (value, password)
        elif key == "anonymous_login_pass":
            tuning.anonymous_login = tuning.anonymous_login and (tuning.anonymous_login[0], value)
        else:
            return family == "auth_backends" and value.lower().endswith("internal")
        return True
