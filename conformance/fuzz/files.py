"""The target whose input is a file of settings or definitions."""

import contextlib
import json
from pathlib import Path

from conformance.fuzz.rig import with_node
from leveret.config import advanced
from leveret.config.conf import parse_conf
from leveret.config.keys import apply_settings
from leveret.config.model import Config
from leveret.core.base.errors import BrokerError
from leveret.operations.exports import export_node
from leveret.operations.fields import Fields
from leveret.operations.imports import import_definitions

FILES = Path(__file__).parent.parent / "files"


def config(data):
    """As rabbitmq.conf, as Erlang terms, or as definitions, by how it begins."""

    async def import_and_export(node):
        await import_definitions(node, Fields(json.loads(text)).values)
        await export_node(node)

    text = data.decode(errors="replace")
    with contextlib.suppress(BrokerError):
        if text.startswith("{"):
            with contextlib.suppress(json.JSONDecodeError, RecursionError):
                with_node(import_and_export)
        elif text.startswith("["):
            apply_settings(Config(), advanced.overlay([], text, "file"))
        else:
            apply_settings(
                Config(), parse_conf(text.replace("/", "_"), FILES / "none/file", {"USER": "guest"})
            )


def config_seeds():
    yield from (path.read_bytes() for path in sorted(FILES.iterdir()) if path.is_file())
    yield from (FILES / "keys.txt").read_bytes().splitlines()
    yield b'[{rabbit, [{tcp_listeners, [{"::1", 5672}]}, {loopback_users, []}, {heartbeat, 5}]}].'
