"""Keeps the page from locking everybody out. Tools may do so, as they may on RabbitMQ."""

from leveret.core.auth.identity import Identity
from leveret.core.node import Node
from leveret.management.call import Ask
from leveret.management.replies import bad_request
from leveret.management.screens.files import rows_of
from leveret.operations.entities import Json
from leveret.operations.fields import Fields

TAG = "administrator"


def require_one_left(node: Node, ask: Ask) -> None:
    """Only an administrator gets here, and so is the one who is left unless it changes itself."""
    asker, changes = ask.user, _changes(ask)
    if asker is None or asker.name not in changes:
        return
    if asker.is_proved_outside and asker.is_judged_outside:
        return  # The account only shares its name.
    if not any(_administers(node, name, changes, asker) for name in {*node.users, *changes}):
        raise bad_request("that would leave no administrator who can log in")


def _changes(ask: Ask) -> dict[str, Json | None]:
    """By user. None deletes one."""
    if ask.route == "/users/{user}":
        return {ask.path["user"]: ask.body if ask.method == "PUT" else None}
    rows = rows_of(ask.body, "users") if ask.route == "/definitions" else []
    return {str(row.get("name")): row | {"password": row.get("password") or ""} for row in rows}


def _administers(node: Node, name: str, changes: dict[str, Json | None], asker: Identity) -> bool:
    """Others are taken to log in as the asker did."""
    user, change = node.users.get(name), changes.get(name, {"password": None})
    if change is None:
        return False
    keeps_password = "password" in change and change["password"] is None
    has_password = change.get("password") or change.get("password_hash")
    tags = Fields(change).words("tags", user.tags if user else [])
    is_tagged_outside = TAG in asker.outside_tags or not (user and TAG in user.tags)
    can_log_in = has_password or (keeps_password and user and user.password_hash)
    is_tagged = TAG in tags or (name == asker.name and is_tagged_outside)
    return is_tagged and bool(can_log_in or asker.is_proved_outside)
