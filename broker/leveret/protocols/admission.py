"""The steps that handshakes share."""

import platform
from collections.abc import Callable

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import Actor
from leveret.core.node import Node
from leveret.login.backend import Credentials
from leveret.protocols.messaging import MessagingConnection
from leveret.version import RABBITMQ_VERSION, VERSION


def server_properties(node: Node) -> dict[str, str]:
    return {
        "cluster_name": node.cluster_name(),
        "information": f"Leveret {VERSION}, a stand-in for RabbitMQ",
        "platform": f"Leveret {VERSION} on Python {platform.python_version()}",
        "product": "RabbitMQ",
        "version": RABBITMQ_VERSION,
        **node.tuning.server_properties,
    }


def log_in(
    connection: MessagingConnection,
    credentials: Credentials,
    then: Callable[[Identity | None], None],
    *,
    counted_as: str,
    protocol: str,
    mechanism: str,
    label: str = "",
) -> None:
    """No request is taken until `then` has had the outcome. `label` is the client's own."""

    def announce(identity: Identity | None) -> None:
        connection.announce_login(credentials.name, protocol, mechanism, identity)
        then(identity)

    origin = Actor("", connection.name, label)
    connection.after(connection.site.logins.attempt(credentials, counted_as, origin), announce)


def is_too_far(connection: MessagingConnection, user: str) -> bool:
    """Some protocols have a code of their own for a user who may only log in on loopback."""
    return user in connection.node.tuning.loopback_users and not connection.is_local()
