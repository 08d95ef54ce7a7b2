"""Users, their limits and their permissions."""

from dataclasses import replace

from leveret.core.auth.users import User, hash_password
from leveret.core.vhost import Vhost
from leveret.management.call import Call, Routes, present
from leveret.management.listing import list_rows
from leveret.management.replies import bad_request, written
from leveret.operations import descriptions, entities
from leveret.operations.entities import Json

routes = Routes(level="administrator")


def _user(call: Call) -> User:
    return present(call.node.users.get(call.path["user"]))


def _users(call: Call) -> list[User]:
    return (
        [_user(call)]
        if "user" in call.path
        else [user for _, user in sorted(call.node.users.items())]
    )


@routes.on("GET", "/users")
async def list_users(call: Call) -> object:
    return await list_rows(call, map(descriptions.show_user, _users(call)))


@routes.on("GET", "/users/without-permissions")
async def list_users_without_permissions(call: Call) -> object:
    admitted = {name for vhost in call.vhosts() for name in vhost.access.permissions}
    return await list_rows(
        call, [descriptions.show_user(user) for user in _users(call) if user.name not in admitted]
    )


@routes.on("GET", "/users/{user}")
def get_user(call: Call) -> object:
    return descriptions.show_user(_user(call))


@routes.on("PUT", "/users/{user}")
def put_user(call: Call) -> object:
    existed = call.path["user"] in call.node.users
    # `rabbitmqctl` changes one thing at a time, and the page says so with a null password.
    keeps_password = call.user is None or "password" in call.body.values
    call.needs(
        *entities.put_user(call.node, call.path["user"], call.body, keeps_password, call.actor)
    )
    call.node.enforce_access()
    return written(existed)


@routes.on("DELETE", "/users/{user}")
def delete_user(call: Call) -> None:
    call.needs(*call.node.delete_user(_user(call).name, call.actor))


@routes.on("POST", "/users/bulk-delete")
def delete_users(call: Call) -> None:
    call.require_keys("users")
    for name in call.node.users.keys() & call.body.words("users", []):
        call.needs(*call.node.delete_user(name, call.actor))


@routes.on("GET", "/auth/hash_password/{password}")
def get_hash(call: Call) -> object:
    return {"ok": hash_password(call.path["password"], call.node.tuning.password_algorithm)}


@routes.on("GET", "/user-limits", "/user-limits/{user}", level="monitor")
def list_limits(call: Call) -> object:
    return [{"user": user.name, "value": user.limits} for user in _users(call) if user.limits]


@routes.on("PUT", "/user-limits/{user}/{limit}")
def put_limit(call: Call) -> None:
    user, change = _user(call), {call.path["limit"]: call.body.integer("value")}
    limits = entities.with_limits(user.limits, change, entities.USER_LIMITS)
    call.needs(call.node.put_user(replace(user, limits=limits), call.actor))


@routes.on("DELETE", "/user-limits/{user}/{limit}")
def delete_limit(call: Call) -> None:
    user = _user(call)
    limits = {name: value for name, value in user.limits.items() if name != call.path["limit"]}
    call.needs(call.node.put_user(replace(user, limits=limits), call.actor))


def _matching(call: Call, rows: list[Json]) -> list[Json]:
    user = _user(call).name if "user" in call.path else None
    return [row for row in rows if user in (None, row["user"])]


@routes.on("GET", "/permissions", "/users/{user}/permissions", "/vhosts/{vhost}/permissions")
def list_permissions(call: Call) -> list[Json]:
    return _matching(
        call, [row for vhost in call.vhosts() for row in descriptions.show_permissions(vhost)]
    )


@routes.on(
    "GET",
    "/topic-permissions",
    "/users/{user}/topic-permissions",
    "/vhosts/{vhost}/topic-permissions",
)
def list_topic_permissions(call: Call) -> list[Json]:
    return _matching(
        call, [row for vhost in call.vhosts() for row in descriptions.show_topic_permissions(vhost)]
    )


@routes.on("GET", "/permissions/{vhost}/{user}")
def get_permission(call: Call) -> object:
    return present(next(iter(list_permissions(call)), None))


@routes.on("GET", "/topic-permissions/{vhost}/{user}")
def get_topic_permissions(call: Call) -> object:
    return present(list_topic_permissions(call) or None)


def _grantee(call: Call) -> tuple[Vhost, str]:
    if call.path["vhost"] not in call.node.vhosts or call.path["user"] not in call.node.users:
        raise bad_request("vhost_or_user_not_found")
    return call.vhost(), call.path["user"]


@routes.on("PUT", "/permissions/{vhost}/{user}")
def put_permission(call: Call) -> object:
    vhost, user = _grantee(call)
    call.require_keys("configure", "write", "read")
    existed = user in vhost.access.permissions
    call.needs(entities.grant(vhost, user, call.body, call.actor))
    call.node.enforce_access()
    return written(existed)


@routes.on("PUT", "/topic-permissions/{vhost}/{user}")
def put_topic_permission(call: Call) -> object:
    vhost, user = _grantee(call)
    call.require_keys("exchange", "write", "read")
    existed = bool(list_topic_permissions(call))
    call.needs(entities.grant_topic(vhost, user, call.body, call.actor))
    call.node.enforce_access()
    return written(existed)


@routes.on("DELETE", "/permissions/{vhost}/{user}")
def delete_permission(call: Call) -> None:
    get_permission(call)
    call.needs(entities.revoke(call.vhost(), call.path["user"], call.actor))
    call.node.enforce_access()


@routes.on(
    "DELETE", "/topic-permissions/{vhost}/{user}", "/topic-permissions/{vhost}/{user}/{exchange}"
)
def delete_topic_permissions(call: Call) -> None:
    get_topic_permissions(call)
    user, exchange = call.path["user"], call.path.get("exchange")
    call.needs(entities.revoke_topics(call.vhost(), user, exchange, call.actor))
