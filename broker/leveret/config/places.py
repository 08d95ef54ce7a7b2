"""Where files are. The command line reads this too, so it imports next to nothing."""

import os
import re
import shlex
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from leveret.config.conf import read_text

CONTROL_SOCKET = "control.sock"
DATA_FILE = "leveret.db"
DETACHED = "_LEVERET_DETACHED"  # Set for the child of `rabbitmq-server -detached`.
# What Leveret does without a plugin, under the names of the plugins that do it for RabbitMQ.
BUILT_IN_PLUGINS = (
    "oauth2_client",
    "rabbitmq_auth_backend_cache",
    "rabbitmq_auth_backend_http",
    "rabbitmq_auth_backend_internal_loopback",
    "rabbitmq_auth_backend_ldap",
    "rabbitmq_auth_backend_oauth2",
    "rabbitmq_auth_mechanism_ssl",
    "rabbitmq_consistent_hash_exchange",
    "rabbitmq_delayed_message_exchange",
    "rabbitmq_exchange_federation",
    "rabbitmq_federation",
    "rabbitmq_federation_common",
    "rabbitmq_federation_management",
    "rabbitmq_federation_prometheus",
    "rabbitmq_management",
    "rabbitmq_management_agent",
    "rabbitmq_prometheus",
    "rabbitmq_queue_federation",
    "rabbitmq_random_exchange",
    "rabbitmq_shovel",
    "rabbitmq_shovel_management",
    "rabbitmq_shovel_prometheus",
    "rabbitmq_web_dispatch",
)
_BESIDE = Path("leveret-data")
_ASSIGNMENT = re.compile(r"(?:export\s+)?(?:RABBITMQ_)?(\w+)=([^`]*)")
_REFERENCE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}")


class Places:
    def __init__(self, environment: Mapping[str, str], main_file: Path | None = None) -> None:
        """Raises StartupError if rabbitmq-env.conf cannot be read."""
        self._inherited = {name: value for name, value in environment.items() if value}
        # The Docker image sets this, and gets the official image's paths and addresses.
        self.in_image = "LEVERET_IMAGE" in self._inherited
        self.is_detached = DETACHED in self._inherited
        self._root = Path(environment.get("SYS_PREFIX") or "/")
        main_file = main_file or self._named("CONFIG_FILE", self._inherited)
        self.config_dir = (
            self._root / "etc/rabbitmq" if self.in_image else main_file and main_file.parent
        )
        self.warnings: list[str] = []
        self.variables = self._inherited
        if file := self.file("CONF_ENV_FILE", "rabbitmq-env.conf"):
            self.variables = self._read_variables(file) | self._inherited

    def named(self, variable: str) -> Path | None:
        return self._named(variable, self.variables)

    @staticmethod
    def _named(variable: str, variables: Mapping[str, str]) -> Path | None:
        value = variables.get(f"RABBITMQ_{variable}")
        return Path(value) if value else None

    def file(self, variable: str, usual_name: str, *endings: str) -> Path | None:
        """The one that a variable names, or else the usual one, if it exists."""
        stem = self.named(variable) or (self.config_dir and self.config_dir / usual_name)
        tried = [Path(f"{stem}{ending}") for ending in ("", *endings)] if stem else []
        return next((path for path in tried if path.is_file()), None)

    def node_name(self) -> str:
        name = self.variables.get("RABBITMQ_NODENAME", "rabbit")
        return name if "@" in name else f"{name}@{socket.gethostname().partition('.')[0]}"

    def log_dir(self) -> Path:
        usual = self._root / "var/log/rabbitmq" if self.in_image else Path()
        return self.named("LOG_BASE") or usual

    def usual_data_dir(self) -> Path:
        """Inside RabbitMQ's own folder, since that may be all that is mounted."""
        if parent := self.named("MNESIA_DIR") or self.named("MNESIA_BASE"):
            return parent / "leveret"
        return self._root / "var/lib/rabbitmq/mnesia/leveret" if self.in_image else _BESIDE

    def data_dir(self) -> Path:
        """The usual one, unless data is where the first release put it, or a volume is."""
        usual = self.usual_data_dir()
        if base := self._named("MNESIA_BASE", self._inherited):
            earlier = base / "leveret"
        else:
            earlier = self._root / "var/lib/rabbitmq/leveret" if self.in_image else _BESIDE
        in_use = os.path.exists(earlier / DATA_FILE) or os.path.ismount(earlier)
        return earlier if in_use and not os.path.exists(usual / DATA_FILE) else usual

    def control_dirs(self, data_dir: Path | None) -> list[Path]:
        """In the image there is a second, since a folder that a Mac shares cannot hold a socket."""
        if self.in_image:
            return [self._root / "run/leveret", data_dir or self.data_dir()]
        return [data_dir] if data_dir else []

    def _read_variables(self, file: Path) -> dict[str, str]:
        """RabbitMQ gives this file to a shell. Plain assignments are what people put there."""
        known = {"HOSTNAME": socket.gethostname(), **self._inherited}
        found = {}
        for number, line in enumerate(map(str.strip, read_text(file).splitlines()), 1):
            if not line or line.startswith("#"):
                continue
            try:
                if not (match := _ASSIGNMENT.fullmatch(line)) or re.search(r"\$\(|\\\$", match[2]):
                    raise ValueError
                [value] = shlex.split(match[2], comments=True) or [""]
            except ValueError:
                self.warnings.append(f"{file}:{number}: ignoring this line, which needs a shell")
                continue
            if match[2].startswith("~"):
                value = os.path.expanduser(value)
            if not match[2].startswith("'"):
                value = _REFERENCE.sub(lambda r: known.get(r[1] or r[2]) or r[3] or "", value)
            if value:
                name = f"RABBITMQ_{match[1]}"
                known[match[1]] = known[name] = found[name] = value
        return found


@contextmanager
def control_address(folder: Path) -> Iterator[str]:
    """The control socket's path. On Linux it is short however deep the folder, as sockets need."""
    if sys.platform != "linux" or len(os.fsencode(folder)) < 90:
        yield str(folder / CONTROL_SOCKET)
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{CONTROL_SOCKET}"
    finally:
        os.close(descriptor)
