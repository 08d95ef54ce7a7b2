"""Gives a node its first user and vhost, and the definitions that it is to start with."""

from pathlib import Path

from leveret.config.model import Config
from leveret.core.auth.users import Permission
from leveret.core.base.errors import BrokerError, NotStored, StartupError
from leveret.core.node import Node
from leveret.operations.definitions import import_definitions, read_files
from leveret.operations.entities import Json
from leveret.operations.fields import checked_name
from leveret.operations.waiting import stored


def read_definitions(config: Config) -> list[tuple[str, Json]]:
    return [
        found
        for source in config.definitions
        for found in (read_files(source) if isinstance(source, Path) else [("definitions", source)])
    ]


async def populate(node: Node, config: Config, definitions: list[tuple[str, Json]]) -> None:
    node.name, node.default_user = config.node_name, config.default_user
    if not node.seeded:
        _seed(
            node, config, {section for _, each in definitions for section in each if each[section]}
        )
    for source, each in definitions:
        try:
            await import_definitions(node, each, default_vhost=config.default_vhost)
        except BrokerError as error:
            raise StartupError(f"{source}: {error}") from None
    if not node.seeded:
        for vhost in node.vhosts.values() if config.embedded else ():
            vhost.access.grant(Permission(config.default_user, *config.default_permissions))
        if config.store_url and "cluster_name" not in node.parameters:
            node.set_parameter("cluster_name", node.name)
        await _mark_seeded(node)
    if (
        "resp" in config.listeners
        and not config.embedded
        and (redis_vhost := node.vhosts.get(config.vhost_for_redis()))
    ):
        redis_vhost.serves_redis = True
    if config.cluster_name:
        node.set_parameter("cluster_name", config.cluster_name)


async def _mark_seeded(node: Node) -> None:
    """Vhosts commit apart from the node. A crash must not leave the mark without them."""
    try:
        await stored(node.pending())
        await stored([node.mark_seeded()])
    except NotStored:
        raise StartupError("the first user and vhost could not be stored") from None


def _seed(node: Node, config: Config, sections: set[str]) -> None:
    """As on RabbitMQ, definitions replace the default user; but only if they name any users."""
    try:
        user = checked_name(config.default_user, "default_user")
        vhost = checked_name(config.default_vhost, "default_vhost")
    except BrokerError as error:
        raise StartupError(str(error)) from None
    if config.embedded or "users" not in sections:
        node.seed(
            user, config.default_password, config.default_tags, vhost, config.default_permissions
        )
    elif "vhosts" not in sections:
        node.ensure_vhost(vhost)
