"""Permissions and topic permissions."""

from dataclasses import replace

from leveret.cli.rabbitmq.tool import Commands, Tool, if_missing
from leveret.cli.rabbitmq.users import find_user

_PATTERNS = ["configure", "write", "read"]
_TOPIC_PATTERNS = ["exchange", "write", "read"]

commands = Commands()


def _whom(tool: Tool, user: str) -> str:
    return f'for user "{user}" in vhost "{tool.vhost}" ...'


def _require(tool: Tool, user: str) -> None:
    find_user(tool, user)
    tool.api.get("vhosts", tool.vhost, "permissions")


@commands.add()
def set_permissions(tool: Tool, user: str, configure: str, write: str, read: str) -> None:
    tool.announce(f"Setting permissions {_whom(tool, user)}")
    _require(tool, user)
    body = {"configure": configure, "write": write, "read": read}
    tool.api.send("PUT", "permissions", tool.vhost, user, body=body)


@commands.add()
def set_permissions_globally(tool: Tool, user: str, configure: str, write: str, read: str) -> None:
    tool.announce(f'Setting permissions for user "{user}" in all virtual hosts ...')
    for vhost in tool.api.get("vhosts"):
        set_permissions(
            replace(tool, vhost=vhost["name"], quiet=True), user, configure, write, read
        )


@commands.add()
def clear_permissions(tool: Tool, user: str) -> None:
    tool.announce(f"Clearing permissions {_whom(tool, user)}")
    _require(tool, user)
    with if_missing(None):
        tool.api.send("DELETE", "permissions", tool.vhost, user)


@commands.add()
def list_permissions(tool: Tool) -> None:
    tool.announce(f'Listing permissions for vhost "{tool.vhost}" ...')
    tool.table(tool.api.get("vhosts", tool.vhost, "permissions"), ["user", *_PATTERNS])


@commands.add()
def list_user_permissions(tool: Tool, user: str) -> None:
    tool.announce(f'Listing permissions for user "{user}" ...')
    tool.table(tool.api.get("users", user, "permissions"), ["vhost", *_PATTERNS])


@commands.add()
def set_topic_permissions(tool: Tool, user: str, exchange: str, write: str, read: str) -> None:
    tool.announce(f'Setting topic permissions on "{exchange}" {_whom(tool, user)}')
    _require(tool, user)
    body = {"exchange": exchange, "write": write, "read": read}
    tool.api.send("PUT", "topic-permissions", tool.vhost, user, body=body)


@commands.add()
def clear_topic_permissions(tool: Tool, user: str, exchange: str = "") -> None:
    which = f'on "{exchange}" ' if exchange else ""
    tool.announce(f"Clearing topic permissions {which}{_whom(tool, user)}")
    _require(tool, user)
    with if_missing(None):
        tool.api.send("DELETE", "topic-permissions", tool.vhost, user, *filter(None, [exchange]))


@commands.add()
def list_topic_permissions(tool: Tool) -> None:
    tool.announce(f'Listing topic permissions for vhost "{tool.vhost}" ...')
    tool.table(tool.api.get("vhosts", tool.vhost, "topic-permissions"), ["user", *_TOPIC_PATTERNS])


@commands.add()
def list_user_topic_permissions(tool: Tool, user: str) -> None:
    tool.announce(f'Listing topic permissions for user "{user}" ...')
    tool.table_headers = False  # RabbitMQ prints none here.
    tool.table(tool.api.get("users", user, "topic-permissions"), ["vhost", *_TOPIC_PATTERNS])
