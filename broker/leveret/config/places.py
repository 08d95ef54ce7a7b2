"""Where files are. The command line reads this too, so it imports next to nothing."""

import os
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

IMAGE_CONFIG_DIR = Path("/etc/rabbitmq")
IMAGE_DATA_DIR = Path("/var/lib/rabbitmq/leveret")
CONTROL_SOCKET = "control.sock"
# What Leveret does without a plugin, under the names of the plugins that do it for RabbitMQ.
BUILT_IN_PLUGINS = (
    "rabbitmq_consistent_hash_exchange",
    "rabbitmq_delayed_message_exchange",
    "rabbitmq_management",
    "rabbitmq_management_agent",
    "rabbitmq_prometheus",
    "rabbitmq_web_dispatch",
)


def in_image(environment: Mapping[str, str]) -> bool:
    """The Docker image sets this, and gets the official image's paths and addresses."""
    return bool(environment.get("LEVERET_IMAGE"))


def data_dir(environment: Mapping[str, str]) -> Path:
    if base := environment.get("RABBITMQ_MNESIA_BASE"):
        return Path(base, "leveret")
    return IMAGE_DATA_DIR if in_image(environment) else Path("leveret-data")


def node_name(environment: Mapping[str, str]) -> str:
    name = environment.get("RABBITMQ_NODENAME") or "rabbit"
    return name if "@" in name else f"{name}@{socket.gethostname().partition('.')[0]}"


def plugins_file(main: Path | None, environment: Mapping[str, str]) -> Path | None:
    if named := environment.get("RABBITMQ_ENABLED_PLUGINS_FILE"):
        return Path(named)
    folder = IMAGE_CONFIG_DIR if in_image(environment) else main and main.parent
    return folder / "enabled_plugins" if folder else None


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
