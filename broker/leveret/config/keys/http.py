"""The management API and the metrics. Their ports are with the other listeners."""

from leveret.config import values
from leveret.config.given import Attributes, Given
from leveret.config.model import Config

_KEYS: Attributes = {
    "management.path_prefix": ("path_prefix", values.url_path),
    "management.http.max_body_size": ("max_body_size", values.integer(1)),
    "management.http_log_dir": ("access_log_dir", values.path),
    "management.cors.max_age": ("cors_max_age", values.integer(0)),
    "management.login_session_timeout": ("session_minutes", values.integer(1)),
    "management.disable_basic_auth": ("disable_basic_auth", values.boolean),
    "management.enable_queue_totals": ("enable_queue_totals", values.boolean),
    "management.rates_mode": ("rates_mode", values.one_of("basic", "detailed", "none")),
    "management.restrictions.operator_policy_changes.disabled": (
        "operator_policies_locked",
        values.boolean,
    ),
    "prometheus.path": ("metrics_path", values.url_path),
    "prometheus.authentication.enabled": ("metrics_need_login", values.boolean),
    "prometheus.return_per_object_metrics": ("per_object_metrics", values.boolean),
}
_HEADERS = {
    "management.csp.policy": "Content-Security-Policy",
    "management.hsts.policy": "Strict-Transport-Security",
    "management.headers.content_type_options": "X-Content-Type-Options",
    "management.headers.xss_protection": "X-XSS-Protection",
    "management.headers.frame_options": "X-Frame-Options",
}
_SPANS = {"minute": 60, "hour": 3600, "day": 86400}


def read(config: Config, given: Given) -> None:
    http = config.http
    given.fill(http, _KEYS)
    if http.rates_mode == "detailed":
        http.rates_mode = "basic"
        config.warnings.append("ignoring management.rates_mode: Leveret has only basic rates")
    switches = ("management.disable_stats", "management_agent.disable_metrics_collector")
    http.disable_stats = True in [given.get(key, values.boolean) for key in switches]
    for key, header in _HEADERS.items():
        if value := given.get(key, str):
            http.headers[header] = " ".join(value.split())
    origins = given.each("management.cors.allow_origins.*", str)
    if not given.get("management.cors.allow_origins", values.one_of("none")):
        http.cors_origins = list(origins.values())
    for section in http.retention:
        family = f"management.sample_retention_policies.{section}"
        if steps := given.each(f"{family}.*", values.integer(1)):
            http.retention[section] = {_span(name): step for name, step in steps.items()}


def _span(name: str) -> int:
    return int(name) if name.isdecimal() and len(name) < 9 else _SPANS.get(name.lower(), 60)
