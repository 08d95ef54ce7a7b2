"""Where the log and the events go, and in what form."""

import re
from logging.handlers import SysLogHandler

from leveret.config import values
from leveret.config.given import Attributes, Given
from leveret.config.model import Config

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency", "none")
CATEGORIES = ("channel", "connection", "queue")


def _level(text: str) -> str:
    # Older files have conditions, such as `=debug` and `<warning`.
    return values.one_of(*LEVELS)(text.lstrip("!<="))


def _schedule(text: str) -> str:
    if not re.fullmatch(r"|\$(H[0-9]*|(W[0-6]|M[0-9L]+)?(D[0-9]+)?)", text, re.IGNORECASE):
        raise ValueError("a schedule such as $D0, $W0D23 or $M1D0")
    return text.upper()


def _field_map(text: str) -> dict[str, str]:
    pairs = [word.partition(":") for word in text.split()]
    return {name: renamed or name for name, _, renamed in pairs}


def _verbosity_map(text: str) -> dict[str, int]:
    if not re.fullmatch(rf"(({'|'.join(LEVELS)}|\*):-?[0-9]+(\s+|$))*", text):
        raise ValueError("levels and numbers, as in debug:2 info:1 *:0")
    return {level: int(number) for level, number in (word.split(":") for word in text.split())}


_OUTPUT_KEYS: Attributes = {
    "formatter.json.field_map": ("field_map", _field_map),
    "formatter.json.verbosity_map": ("verbosity_map", _verbosity_map),
    "level": ("level", _level),
    "formatter": ("formatter", values.one_of("plaintext", "json")),
    "formatter.level_format": (
        "level_format",
        values.one_of("lc", "uc", "lc3", "uc3", "lc4", "uc4"),
    ),
    "formatter.time_format": (
        "time_format",
        values.one_of("rfc3339_space", "rfc3339_T", "epoch_usecs", "epoch_secs", "lager_default"),
    ),
}
_KEYS: Attributes = {
    "log.default.level": ("level", _level),
    "log.console.stdio": ("stdio", values.one_of("stdout", "stderr")),
    "log.dir": ("folder", values.path),
    "log.file.rotation.size": ("rotation_size", values.integer(0)),
    "log.file.rotation.date": ("rotation_date", _schedule),
    "log.file.rotation.count": ("rotation_count", values.integer(0, 10_000)),
    "log.file.rotation.compress": ("rotation_compress", values.boolean),
    "log.syslog.ip": ("syslog_host", str),
    "log.syslog.host": ("syslog_host", str),
    "log.syslog.port": ("syslog_port", values.port),
    "log.syslog.identity": ("syslog_identity", str),
    "log.syslog.facility": (
        "syslog_facility",
        lambda text: values.one_of(*SysLogHandler.facility_names)(text.replace("kernel", "kern")),
    ),
    "motd_file": ("motd_file", values.path),
}


def read(config: Config, given: Given) -> None:
    logs = config.logs
    given.fill(logs, _KEYS)
    given.fill(config, {"event_exchange.vhost": ("event_vhost", str)})
    for category in CATEGORIES:
        if level := given.get(f"log.{category}.level", _level):
            logs.category_levels[category] = level
    for name in ("console", "file", "exchange", "syslog"):
        given.fill(getattr(logs, name), _OUTPUT_KEYS, f"log.{name}.")
        if name != "file":
            given.fill(getattr(logs, name), {f"log.{name}": ("enabled", values.boolean)})
    file = given.get("log.file", str)
    if file and file.lower() not in ("true", "false"):
        logs.file_name = file
    others = (logs.console, logs.exchange, logs.syslog)
    is_implied = logs.folder is not None or logs.file.level not in (None, "none")
    is_wanted = is_implied or not any(output.enabled for output in others)
    logs.file.enabled = file.lower() != "false" if file else is_wanted
    if logs.rotation_date and logs.rotation_size:
        config.warnings.append("ignoring log.file.rotation.size, since rotation.date is given too")
    if (given.get("log.syslog.transport", str) or "udp").lower() != "udp":
        logs.syslog.enabled = False
        config.warnings.append("ignoring log.syslog.transport, and syslog: Leveret has only udp")
