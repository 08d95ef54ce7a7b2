"""What RabbitMQ's environment variables do here."""

import re
import shlex
from collections.abc import Mapping

from leveret.config import advanced
from leveret.config.conf import Setting
from leveret.config.given import is_within
from leveret.config.keys.logs import LEVELS
from leveret.core.base.errors import StartupError

_AS_KEYS = {
    "DEFAULT_USER": "default_user",
    "DEFAULT_PASS": "default_pass",
    "DEFAULT_VHOST": "default_vhost",
    "MOTD_FILE": "motd_file",
    "PRODUCT_NAME": "product.name",
    "PRODUCT_VERSION": "product.version",
}
_MEANINGLESS = """
    ALLOW_INPUT BASE CTL_ERL_ARGS DBG DIST_PORT DISTRIBUTION_BUFFER_SIZE ERLANG_COOKIE FEATURE_FLAGS
    FEATURE_FLAGS_FILE IO_THREAD_POOL_SIZE KEEP_PID_FILE_ON_EXIT MAX_NUMBER_OF_ATOMS
    MAX_NUMBER_OF_PROCESSES PLUGINS_DIR PLUGINS_EXPAND_DIR QUORUM_DIR STREAM_DIR USE_LONGNAME
"""
_TLS = ("CACERTFILE", "CERTFILE", "DEPTH", "FAIL_IF_NO_PEER_CERT", "KEYFILE", "VERIFY")
# The official image exits on exactly these, since whoever sets one expects it to protect them.
_REFUSED = (
    "DEFAULT_USER_FILE", "DEFAULT_PASS_FILE", "VM_MEMORY_HIGH_WATERMARK",
    *(f"{prefix}SSL_{name}" for prefix in ("", "MANAGEMENT_") for name in _TLS),
)  # fmt: skip
_ERLANG_ARGUMENTS = ("SERVER_ERL_ARGS", "SERVER_ADDITIONAL_ERL_ARGS", "SERVER_START_ARGS")


def overlay(
    settings: list[Setting], environment: Mapping[str, str], warnings: list[str]
) -> list[Setting]:
    given = {
        name.removeprefix("RABBITMQ_"): value
        for name, value in environment.items()
        if name.startswith("RABBITMQ_")
    }
    if refused := [f"RABBITMQ_{name}" for name in _REFUSED if name in given]:
        raise StartupError(f"{', '.join(refused)}: use rabbitmq.conf in place of this variable")
    warnings += [
        f"ignoring RABBITMQ_{name}, which means nothing to Leveret"
        for name in _MEANINGLESS.split()
        if name in given
    ]
    for name in _ERLANG_ARGUMENTS:
        settings = _with_arguments(settings, given.get(name, ""), f"RABBITMQ_{name}", warnings)
    added = [(name, key, given[name]) for name, key in _AS_KEYS.items() if name in given]
    added += _log_keys(given, settings)
    address, port = given.get("NODE_IP_ADDRESS", ""), given.get("NODE_PORT")
    if address or port:
        settings = [each for each in settings if not is_within(each.key, ["listeners.tcp"])]
        added.append(("NODE_PORT", "listeners.tcp.default", f"{address}:{port or 5672}"))
    return settings + [Setting(key, value, f"RABBITMQ_{name}") for name, key, value in added]


def _log_keys(given: dict[str, str], settings: list[Setting]) -> list[tuple[str, str, str]]:
    keys, outputs = [], ["default", "console"]
    if any(each.key.lower() == "log.file.level" for each in settings):
        outputs.append("file")  # Not otherwise, since that key turns the file on.
    for word in given.get("LOG", "").split(","):
        if word in LEVELS:
            keys += [("LOG", f"log.{output}.level", word) for output in outputs]
    if target := given.get("LOGS"):
        if target in ("-", "-stderr"):
            stdio = "stdout" if target == "-" else "stderr"
            chosen = {"log.console": "true", "log.console.stdio": stdio, "log.file": "false"}
        elif target in ("syslog:", "exchange:"):
            chosen = {f"log.{target[:-1]}": "true"}
        else:
            chosen = {"log.file": target}
        keys += [("LOGS", key, value) for key, value in chosen.items()]
    return keys


def _with_arguments(
    settings: list[Setting], text: str, where: str, warnings: list[str]
) -> list[Setting]:
    """Reads `-application key value`, and warns of flags for the Erlang runtime."""
    try:
        words = shlex.split(text, posix=False)
    except ValueError:
        raise StartupError(f"{where}: a quote is not closed") from None
    while words:
        flag = words.pop(0)
        if not flag.startswith("-rabbit"):
            if flag[0] in "+-":
                warnings.append(f"{where}: ignoring {flag}, which means nothing to Leveret")
            continue
        while len(words) >= 2 and words[0][0] not in "+-":
            key, value = words.pop(0), words.pop(0).strip("'").replace('\\"', '"')
            value = f'"{value}"' if re.match(r"[/.]", value) else value
            entry = f"[{{{flag[1:]}, [{{{key}, {value}}}]}}]."
            settings = advanced.overlay(settings, entry, where)
    return settings
