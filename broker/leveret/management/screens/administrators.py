"""Keeps the page from locking everybody out. Tools may do so, as they may on RabbitMQ."""

from leveret.core.node import Node
from leveret.management.call import Ask
from leveret.management.replies import bad_request
from leveret.management.screens.files import rows_of
from leveret.operations.entities import Json
from leveret.operations.fields import Fields

TAG = "administrator"


def require_one_left(node: Node, ask: Ask) -> None:
    changes = _changes(ask)
    if changes and not any(_administers(node, name, changes) for name in {*node.users, *changes}):
        raise bad_request("that would leave no administrator who can log in")


def _changes(ask: Ask) -> dict[str, Json | None]:
    """By user. None deletes one."""
    if ask.route == "/users/{user}":
        return {ask.path["user"]: ask.body if ask.method == "PUT" else None}
    rows = rows_of(ask.body, "users") if ask.route == "/definitions" else []
    return {str(row.get("name")): row | {"password": row.get("password") or ""} for row in rows}


def _administers(node: Node, name: str, changes: dict[str, Json | None]) -> bool:
    user, change = node.users.get(name), changes.get(name, {"password": None})
    if change is None:
        return False
    keeps_password = "password" in change and change["password"] is None
    has_password = change.get("password") or change.get("password_hash")
    tags = Fields(change).words("tags", user.tags if user else [])
    return TAG in tags and bool(has_password or (keeps_password and user and user.password_hash))
