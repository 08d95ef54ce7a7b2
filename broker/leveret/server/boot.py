"""Gives a node its first user and vhost, and the definitions that it is to start with."""

import logging
from pathlib import Path

from leveret.config.model import Config
from leveret.core.auth.users import Permission, User, hash_password
from leveret.core.base.errors import BrokerError, NotStored, StartupError
from leveret.core.node import Node
from leveret.operations.entities import Json, put_vhost
from leveret.operations.fields import Fields, checked_name
from leveret.operations.imports import import_definitions, require_sections
from leveret.operations.waiting import stored
from leveret.server.definitions import Definitions

MARKER_FILE = "node_initialized.marker"

log = logging.getLogger("leveret")


async def populate(node: Node, config: Config, definitions: Definitions) -> None:
    node.name, node.default_user = config.node_name, config.default_user
    if config.refuses_emptied_data and config.data_dir:
        _refuse_if_emptied(node, config.data_dir / MARKER_FILE)
    if not node.seeded:
        _seed(
            node, config, {section for _, each in definitions for section in each if each[section]}
        )
    for source, each in definitions:
        await _import(node, config, source, each)
    if not node.seeded:
        for vhost in node.vhosts.values() if config.embedded else ():
            vhost.access.grant(Permission(config.default_user, *config.default_permissions))
        if config.store_url and "cluster_name" not in node.parameters:
            node.set_parameter("cluster_name", node.name)
        if "cluster_tags" not in node.parameters:
            node.set_parameter("cluster_tags", [])
        await _mark_seeded(node)
    if config.event_exchange and not config.store_url:
        _ensure_event_vhost(node, config)
    if config.refuses_emptied_data and config.data_dir:
        (config.data_dir / MARKER_FILE).touch()
    if (
        config.listeners.keys() & {"resp", "resp/ssl"}
        and not config.embedded
        and (redis_vhost := node.vhosts.get(config.vhost_for_redis()))
    ):
        redis_vhost.serves_redis = True
    if config.cluster_name:
        node.set_parameter("cluster_name", config.cluster_name)
    if config.cluster_tags:
        node.set_parameter("cluster_tags", config.cluster_tags)


def _ensure_event_vhost(node: Node, config: Config) -> None:
    try:
        put_vhost(node, config.vhost_for_events(), Fields({}))
    except BrokerError as error:
        raise StartupError(f"event_exchange.vhost: {error}") from None


def _refuse_if_emptied(node: Node, marker: Path) -> None:
    if marker.exists() and not node.seeded:
        raise StartupError(
            f"this node has run before, but its data is gone. To start afresh, delete {marker}"
        )


async def _import(node: Node, config: Config, source: str, definitions: Json) -> None:
    try:
        require_sections(definitions)
    except BrokerError as error:  # Charts often mount a file that holds only `{}`.
        log.warning("%s: %s", source, error)
    try:
        tickets, warnings = await import_definitions(node, definitions, None, config.default_vhost)
        await stored(tickets if config.skip_unchanged_definitions else ())
    except BrokerError as error:
        raise StartupError(f"{source}: {error}") from None
    for warning in warnings:
        log.warning("%s", warning)


async def _mark_seeded(node: Node) -> None:
    """Vhosts commit apart from the node. A crash must not leave the mark without them."""
    try:
        await stored(node.pending())
        await stored([node.mark_seeded()])
    except NotStored:
        raise StartupError("the first user and vhost could not be stored") from None


def _seed(node: Node, config: Config, sections: set[str]) -> None:
    """As on RabbitMQ, definitions replace the default user; but only if they name any users."""
    has_default_user = config.embedded or "users" not in sections
    try:
        user = checked_name(config.default_user, "default_user")
        vhost = checked_name(config.default_vhost, "default_vhost")
        if has_default_user or "vhosts" not in sections:
            put_vhost(node, vhost, Fields({"description": "Default virtual host"}))
    except BrokerError as error:
        raise StartupError(str(error)) from None
    if has_default_user:
        algorithm = node.tuning.password_algorithm
        hashed = hash_password(config.default_password, algorithm)
        node.put_user(User(user, hashed, algorithm, config.default_tags))
        node.vhosts[vhost].access.grant(Permission(user, *config.default_permissions))
