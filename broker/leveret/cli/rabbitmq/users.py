"""Users, their passwords and their limits."""

import getpass
import sys

from leveret.cli.api import ApiRefusal
from leveret.cli.rabbitmq import terms
from leveret.cli.rabbitmq.tool import (
    BAD_DATA,
    NO_USER,
    SOFTWARE,
    USAGE,
    Commands,
    Failure,
    Row,
    Tool,
    if_missing,
    parse_json,
)

commands = Commands()


def find_user(tool: Tool, name: str) -> Row:
    with if_missing(Failure(f'User "{name}" does not exist', NO_USER)):
        user: Row = tool.api.get("users", name)
    return user


def _read_password(given: str | None) -> str:
    if given is not None:
        return given
    line = getpass.getpass() + "\n" if sys.stdin.isatty() else sys.stdin.readline()
    if not line:
        raise Failure("give the password as an argument, or on the standard input", USAGE)
    return line.rstrip("\r\n")


def _edit_user(tool: Tool, name: str, **changes: object) -> None:
    tool.api.send("PUT", "users", name, body={"tags": find_user(tool, name)["tags"]} | changes)


@commands.add()
def add_user(
    tool: Tool, name: str, password: str | None = None, *, pre_hashed_password: bool = False
) -> None:
    tool.announce(f'Adding user "{name}" ...')
    if any(user["name"] == name for user in tool.api.get("users")):
        raise Failure(f'User "{name}" already exists', SOFTWARE)
    key = "password_hash" if pre_hashed_password else "password"
    tool.api.send("PUT", "users", name, body={key: _read_password(password), "tags": []})
    tool.announce("Done. The user has no permissions yet: see 'rabbitmqctl help set_permissions'.")


@commands.add()
def delete_user(tool: Tool, name: str) -> None:
    tool.announce(f'Deleting user "{name}" ...')
    with if_missing(None):
        tool.api.send("DELETE", "users", name)


@commands.add()
def change_password(tool: Tool, name: str, password: str | None = None) -> None:
    tool.announce(f'Changing password for user "{name}" ...')
    _edit_user(tool, name, password=_read_password(password))


@commands.add()
def clear_password(tool: Tool, name: str) -> None:
    tool.announce(f'Clearing password for user "{name}" ...')
    _edit_user(tool, name, password="")


@commands.add()
def authenticate_user(tool: Tool, name: str, password: str | None = None) -> None:
    tool.announce(f'Authenticating user "{name}" ...')
    login = {"name": name, "password": _read_password(password)}
    try:
        tool.api.send("POST", "local", "authenticate", body=login)
    except ApiRefusal as refusal:
        if refusal.status != 401:
            raise
        raise Failure(f'failed to authenticate user "{name}": {refusal}', BAD_DATA) from None
    tool.say("Success")


@commands.add()
def clear_auth_backend_cache(tool: Tool) -> None:
    tool.announce("Will clear rabbitmq_auth_backend_cache plugin's cache on the target node...")
    tool.api.send("DELETE", "local", "login-cache")


@commands.add()
def hash_password(tool: Tool, password: str | None = None) -> None:
    """Needs no broker. Unlike RabbitMQ's, its first line does not repeat the password."""
    from leveret.core.auth import users  # Imported here, so that health checks start quickly.

    if not (password := _read_password(password)):
        raise Failure("the password cannot be empty", BAD_DATA)
    tool.announce("Will hash password")
    tool.say(users.hash_password(password, "sha256"))


@commands.add()
def set_user_tags(tool: Tool, name: str, *tags: str) -> None:
    tool.announce(f'Setting tags for user "{name}" to [{", ".join(tags)}] ...')
    _edit_user(tool, name, tags=tags)


@commands.add()
def list_users(tool: Tool) -> None:
    tool.announce("Listing users ...")
    tool.table([user | {"user": user["name"]} for user in tool.api.get("users")], ["user", "tags"])


@commands.add()
def set_user_limits(tool: Tool, name: str, definition: str) -> None:
    tool.announce(f'Setting user limits to "{definition}" for user "{name}" ...')
    _edit_user(tool, name, limits=parse_json(definition))


@commands.add()
def clear_user_limits(tool: Tool, name: str, limit: str) -> None:
    which = "all limits" if limit == "all" else f'"{limit}" limit'
    tool.announce(f'Clearing {which} for user "{name}" ...')
    for each in find_user(tool, name)["limits"]:
        if limit in ("all", each):
            tool.api.send("DELETE", "user-limits", name, each)


@commands.add()
def list_user_limits(tool: Tool, *, user: str = "guest", global_: bool = False) -> None:
    if not global_:
        tool.announce(f'Listing limits for user "{user}" ...')
        tool.value(terms.document(find_user(tool, user)["limits"]))
        return
    tool.announce("Listing limits for all users ...")
    rows = [row | {"limits": terms.document(row["value"])} for row in tool.api.get("user-limits")]
    tool.table(rows, ["user", "limits"])
