"""Builds the configuration of `leveret serve` from files and then the environment."""

from collections.abc import Mapping
from pathlib import Path

from leveret.config import erlang
from leveret.config.conf import Setting, parse_conf, read_text
from leveret.config.keys import apply_settings
from leveret.config.model import Config, Endpoint
from leveret.config.places import (
    BUILT_IN_PLUGINS,
    IMAGE_CONFIG_DIR,
    data_dir,
    in_image,
    node_name,
    plugins_file,
)
from leveret.core.base.errors import StartupError

Environment = Mapping[str, str]

_VARIABLES = {
    "RABBITMQ_DEFAULT_USER": "default_user",
    "RABBITMQ_DEFAULT_PASS": "default_pass",
    "RABBITMQ_DEFAULT_VHOST": "default_vhost",
}
_MEANINGLESS = (
    "ADVANCED_CONFIG_FILE", "DIST_PORT", "ERLANG_COOKIE", "FEATURE_FLAGS", "LOGS", "LOG_BASE",
    "MNESIA_DIR", "PLUGINS_DIR", "USE_LONGNAME",
)  # fmt: skip
# The official image exits on these too, since whoever sets one expects it to protect them.
_REFUSED = (
    "RABBITMQ_DEFAULT_USER_FILE", "RABBITMQ_DEFAULT_PASS_FILE", "RABBITMQ_SSL_",
    "RABBITMQ_MANAGEMENT_SSL_", "RABBITMQ_VM_MEMORY_HIGH_WATERMARK",
)  # fmt: skip


def load_config(file: Path | None, environment: Environment) -> Config:
    config = Config(
        listeners={"amqp": [Endpoint(5672)], "http": [Endpoint(15672)]},
        data_dir=data_dir(environment),
        node_name=node_name(environment),
        names_node="RABBITMQ_NODENAME" in environment,
    )
    if in_image(environment):
        config.host = "0.0.0.0"
        config.listeners["http/prometheus"] = [Endpoint(15692)]
    main = file or _main_file(environment)
    config.files = [*([main] if main else []), *_more_files(main, environment)]
    settings = [setting for path in config.files for setting in _read(path, environment)]
    apply_settings(config, settings)
    _apply_environment(config, environment)
    _check_plugins(config, plugins_file(main, environment))
    return config


def _main_file(environment: Environment) -> Path | None:
    named = environment.get("RABBITMQ_CONFIG_FILE")
    stem = named or (in_image(environment) and str(IMAGE_CONFIG_DIR / "rabbitmq"))
    if not stem:
        return None
    found = [path for end in ("", ".conf", ".config") if (path := Path(stem + end)).is_file()]
    if named and not found:
        raise StartupError(f"RABBITMQ_CONFIG_FILE names {named}, which does not exist")
    return next(iter(found), None)


def _more_files(main: Path | None, environment: Environment) -> list[Path]:
    if named := environment.get("RABBITMQ_CONFIG_FILES"):
        pattern = Path(named, "*.conf") if Path(named).is_dir() else Path(named)
        return sorted(pattern.parent.glob(pattern.name))
    folder = IMAGE_CONFIG_DIR if in_image(environment) else main and main.parent
    if not folder:
        return []
    return [*sorted(folder.glob("conf.d/*.conf")), *folder.glob("advanced.config")]


def _read(path: Path, environment: Environment) -> list[Setting]:
    if path.suffix == ".config":
        return erlang.parse_config(read_text(path), str(path))
    return parse_conf(read_text(path), str(path), environment)


def _apply_environment(config: Config, environment: Environment) -> None:
    given = {name: value for name, value in environment.items() if value}
    if refused := [name for name in given if name.startswith(_REFUSED)]:
        raise StartupError(f"{', '.join(refused)}: use rabbitmq.conf in place of this variable")
    for name in given:
        if name.startswith("RABBITMQ_") and name.removeprefix("RABBITMQ_") in _MEANINGLESS:
            config.warnings.append(f"ignoring {name}, which means nothing to Leveret")
    settings = _erlang_arguments(config, given.get("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ""))
    settings += [
        Setting(key, given[name], name) for name, key in _VARIABLES.items() if name in given
    ]
    address, port = given.get("RABBITMQ_NODE_IP_ADDRESS", ""), given.get("RABBITMQ_NODE_PORT")
    if address or port:
        settings.append(
            Setting("listeners.tcp.default", f"{address}:{port or 5672}", "RABBITMQ_NODE_PORT")
        )
    apply_settings(config, settings)
    if "RABBITMQ_PID_FILE" in given:
        config.pid_file = Path(given["RABBITMQ_PID_FILE"])


def _erlang_arguments(config: Config, text: str) -> list[Setting]:
    """Reads `-application key value`, and warns of flags for the Erlang runtime."""
    where = "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS"
    settings: list[Setting] = []
    words = text.split()
    while words:
        flag = words.pop(0)
        if not flag.startswith("-rabbit"):
            if flag[0] in "+-":
                config.warnings.append(f"{where}: ignoring {flag}, which means nothing to Leveret")
            continue
        while len(words) >= 2 and words[0][0] not in "+-":
            key, value = words.pop(0), words.pop(0).strip("'")
            value = f'"{value}"' if value.startswith("/") else value
            settings += erlang.parse_config(f"[{{{flag[1:]}, [{{{key}, {value}}}]}}].", where)
    return settings


def _check_plugins(config: Config, path: Path | None) -> None:
    if path and path.is_file():
        for name in erlang.parse_list(read_text(path), str(path)):
            if name not in BUILT_IN_PLUGINS:
                config.warnings.append(f"{path}: the plugin {name} is missing from Leveret")
