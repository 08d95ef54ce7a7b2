"""Who may log in, and what a new broker and each new vhost begin with."""

from leveret.config import values
from leveret.config.given import Attributes, Given, Readers
from leveret.config.model import Config
from leveret.core.auth.users import ALGORITHMS
from leveret.core.base.tuning import MECHANISMS, Tuning, VhostDefault
from leveret.core.queues.policies import TARGETS

_HASHING = values.one_of(*(f"rabbit_password_hashing_{name}" for name in ALGORITHMS))
_VALIDATOR = "rabbit_credential_validator_"
_VALIDATORS = ("accept_everything", "min_password_length", "password_regexp")
_ACTIONS = ("configure", "write", "read")
_CONFIG_KEYS: Attributes = {
    "default_user": ("default_user", str),
    "default_pass": ("default_password", str),
    "default_vhost": ("default_vhost", str),
}
_TUNING_KEYS: Attributes = {
    "password_hashing_module": ("password_algorithm", lambda t: _HASHING(t).rpartition("_")[2]),
    "ssl_cert_login_from": (
        "certificate_login_from",
        values.one_of(
            "distinguished_name", "common_name", "subject_alternative_name", "subject_alt_name"
        ),
    ),
    "ssl_cert_login_san_type": (
        "certificate_name_type",
        values.one_of("dns", "ip", "email", "uri"),
    ),
    "ssl_cert_login_san_index": ("certificate_name_index", values.integer(0)),
}
_USER_FIELDS: Readers = {
    **dict.fromkeys(("vhost_pattern", *_ACTIONS), values.pattern),
    **dict.fromkeys(("password", "tags"), str),
}
_LIMIT_FIELDS: Readers = {
    "pattern": values.pattern,
    **dict.fromkeys(("max_connections", "max_queues"), values.integer(1)),
}
_POLICY_FIELDS: Readers = {
    **dict.fromkeys(("vhost_pattern", "queue_pattern"), values.pattern),
    "apply_to": values.one_of(*TARGETS),
    **dict.fromkeys(("expires", "message_ttl"), values.duration),
    **dict.fromkeys(("max_length", "delivery_limit"), values.integer(1)),
    "max_length_bytes": values.byte_count,
}


def read(config: Config, given: Given) -> None:
    given.fill(config, _CONFIG_KEYS)
    given.fill(config.tuning, _TUNING_KEYS)
    if (tags := _chosen(given, "default_user_tags")) is not None:
        config.default_tags = tags
    for index, action in enumerate(_ACTIONS):
        if (pattern := given.get(f"default_permissions.{action}", values.pattern)) is not None:
            config.default_permissions[index] = pattern
    if (local := _chosen(given, "loopback_users")) is not None:
        config.tuning.loopback_users = frozenset(local)
        if "guest" not in local and not _mentions_guest(given):
            config.warnings.append(
                "loopback_users does not name guest, who may therefore log in from anywhere"
            )
    _read_logins(config.tuning, given)
    _read_password_rules(config.tuning, given)
    _read_vhost_defaults(config.tuning, given)


def _chosen(given: Given, family: str) -> list[str] | None:
    """The names that are set to true. Any key of the family replaces its default."""
    names = given.each(f"{family}.*", lambda text: text.lower() in ("true", "on"))
    if given.get(family, values.one_of("none")):
        return []
    return [name for name, is_chosen in names.items() if is_chosen] if names else None


def _mentions_guest(given: Given) -> bool:
    return any(given.get(key, str) for key in ("loopback_users", "loopback_users.guest"))


def _read_logins(tuning: Tuning, given: Given) -> None:
    if mechanisms := given.each("auth_mechanisms.*", values.one_of(*MECHANISMS)):
        tuning.auth_mechanisms = tuple(dict.fromkeys(mechanisms.values()))
    user = given.get("anonymous_login_user", str) or "guest"
    password = given.get("anonymous_login_pass", str) or "guest"
    tuning.anonymous_login = None if user == "none" else (user, password)


def _read_password_rules(tuning: Tuning, given: Given) -> None:
    validators = values.one_of(*(_VALIDATOR + name for name in _VALIDATORS))
    validator = given.get("credential_validator.validation_backend", validators) or ""
    length = given.get("credential_validator.min_length", values.integer(0))
    pattern = given.get("credential_validator.regexp", values.pattern)
    if validator.endswith("min_password_length"):
        tuning.password_min_bytes = 5 if length is None else length
    if validator.endswith("password_regexp"):
        tuning.password_pattern = pattern or "(?!)"


def _read_vhost_defaults(tuning: Tuning, given: Given) -> None:
    for name, fields in given.groups("default_users.*", _USER_FIELDS).items():
        user = dict.fromkeys(_ACTIONS, ".*") | fields
        tuning.default_users.append(VhostDefault(name, user.pop("vhost_pattern", ".*"), user))
    for name, fields in given.groups("default_limits.vhosts.*", _LIMIT_FIELDS).items():
        pattern = fields.pop("pattern", ".*")
        tuning.default_limits.append(VhostDefault(name, pattern, _with_dashes(fields)))
    for name, fields in given.groups("default_policies.operator.*", _POLICY_FIELDS).items():
        pattern = fields.pop("vhost_pattern", ".*")
        policy = {
            "pattern": fields.pop("queue_pattern", ".*"),
            "apply-to": fields.pop("apply_to", "all"),
            "definition": _with_dashes(fields),
        }
        if fields:  # Otherwise it has only keys that mean nothing here.
            tuning.default_policies.append(VhostDefault(name, pattern, policy))


def _with_dashes(fields: dict[str, object]) -> dict[str, object]:
    return {name.replace("_", "-"): value for name, value in fields.items()}
