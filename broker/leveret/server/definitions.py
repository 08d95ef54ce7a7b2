"""Reads the definitions that a node is to start with, and knows whether they have changed."""

import hashlib
import json
import logging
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
from leveret.operations.importer import HASH_PARAMETER

DOWNLOAD_SECONDS = 30

Definitions = list[tuple[str, Json]]  # Each with the name of its source.

log = logging.getLogger("leveret")


def read_definitions(config: Config) -> Definitions:
    found: Definitions = []
    for source in config.definitions:
        if isinstance(source, Path):
            found += _read_folder(source) if source.is_dir() else [_read_file(source)]
        elif isinstance(source, Download):
            with _reading("definitions.https.url"):
                found.append(("definitions.https.url", Fields(_download(source)).values))
        else:
            found.append(("definitions", source))
    return found


def _read_folder(folder: Path) -> Definitions:
    """Any name will do, as on RabbitMQ, but a stray note does not cost the start."""
    found = []
    for file in sorted(each for each in folder.glob("[!.]*") if each.is_file()):
        try:
            found.append(_read_file(file))
        except StartupError as error:
            if file.suffix.lower() == ".json":
                raise
            log.warning("ignoring a file: %s", error)
    return found


def _read_file(file: Path) -> tuple[str, Json]:
    with _reading(str(file)):
        return str(file), Fields(json.loads(file.read_bytes())).values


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
