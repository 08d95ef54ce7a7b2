"""Reads the definitions that a node is to start with, and knows whether they have changed."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from leveret.config.model import Config, Download
from leveret.core.base.errors import BrokerError, StartupError
from leveret.core.node import Node
from leveret.net.tls import client_context
from leveret.operations.entities import Json
from leveret.operations.fields import Fields, describe_fault
from leveret.operations.imports import HASH_PARAMETER

DOWNLOAD_SECONDS = 30

Definitions = list[tuple[str, Json]]  # Each with the name of its source.


def read_definitions(config: Config) -> Definitions:
    found: Definitions = []
    for source in config.definitions:
        if isinstance(source, Path):
            files = sorted(source.glob("*.json")) if source.is_dir() else [source]
            for file in files:
                with _reading(str(file)):
                    found.append((str(file), Fields(json.loads(file.read_bytes())).values))
        elif isinstance(source, Download):
            with _reading("definitions.https.url"):
                found.append(("definitions.https.url", Fields(_download(source)).values))
        else:
            found.append(("definitions", source))
    return found


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise StartupError(f"cannot read definitions from {name}: {cause}") from None
    except (ValueError, RecursionError, BrokerError) as error:
        cause = describe_fault(error)
        raise StartupError(f"{name} is not valid JSON definitions: {cause}") from None


def _download(source: Download) -> object:
    from http.client import HTTPException
    from urllib.request import urlopen

    url = urlsplit(source.url)
    if url.scheme not in ("http", "https") or url.username:
        raise OSError("expected an https URL, without a name and password")
    try:
        context = client_context(source.tls)
        with urlopen(source.url, timeout=DOWNLOAD_SECONDS, context=context) as response:
            return json.load(response)
    except HTTPException as error:
        raise OSError(type(error).__name__) from None


def changed_definitions(node: Node, config: Config, definitions: Definitions) -> Definitions:
    is_skipped = config.skip_unchanged_definitions and (
        node.parameters.get(HASH_PARAMETER) == _digest(config, definitions)
    )
    return [] if is_skipped else definitions


def note_imported(node: Node, config: Config, definitions: Definitions) -> None:
    """Call once the import is stored, or a crash could leave it half done for good."""
    if config.skip_unchanged_definitions and definitions:
        node.set_parameter(HASH_PARAMETER, _digest(config, definitions))


def _digest(config: Config, definitions: Definitions) -> str:
    text = json.dumps([each for _, each in definitions], sort_keys=True)
    return hashlib.new(config.definitions_hashing, text.encode()).hexdigest()
