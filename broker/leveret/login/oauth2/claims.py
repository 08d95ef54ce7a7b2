"""Finds a user's name and scopes in a token, wherever providers put them."""

from collections.abc import Iterator

from leveret.config.oauth2 import ResourceServer
from leveret.core.base.text import to_bytes
from leveret.login.oauth2 import grants
from leveret.login.oauth2.token import Claims, texts

_KEYCLOAK = "authorization.permissions.scopes"
_TAGS = ("administrator", "management", "monitoring", "policymaker")


def name_in(claims: Claims, server: ResourceServer) -> str:
    names = (claims.get(each) for each in server.name_claims)
    return next((name for name in names if isinstance(name, str)), "unknown")


def scopes_in(claims: Claims, server: ResourceServer) -> list[str]:
    """Those that have the server's prefix, without it."""
    found = set(texts(claims.get("scope")))
    for path in (_KEYCLOAK, *server.scope_claims):
        # RabbitMQ 3 knew no paths, and so found a claim such as https://example.com/roles.
        found.update(_listed(claims.get(path), server))
        found.update(_along(path.split("."), claims, server))
    found.update([each for alias in found for each in server.scope_aliases.get(alias, ())])
    found.update(f"{server.id}.{scope}" for scope in _requested(claims, server))
    prefix = f"{server.id}." if server.scope_prefix is None else server.scope_prefix
    return sorted(scope.removeprefix(prefix) for scope in found if scope.startswith(prefix))


def _along(
    path: list[str], claims: Claims, server: ResourceServer, *, is_in_list: bool = False
) -> Iterator[str]:
    value, rest = claims.get(path[0]), path[1:]
    if rest and isinstance(value, dict):
        yield from _along(rest, value, server)
    elif rest and isinstance(value, list):
        for each in value:
            if isinstance(each, dict):
                yield from _along(rest, each, server, is_in_list=True)
    elif is_in_list and not isinstance(value, dict):
        for each in _as_list(value):
            yield from _listed(each, server)
    elif not (rest or is_in_list):
        yield from _listed(value, server)


def _listed(value: object, server: ResourceServer) -> list[str]:
    if isinstance(value, dict):  # By resource server.
        return [f"{server.id}.{scope}" for scope in texts(value.get(server.id))]
    return texts(value)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _requested(claims: Claims, server: ResourceServer) -> Iterator[str]:
    """The scopes that rich authorization requests stand for."""
    details = claims.get("authorization_details")
    for detail in details if server.type and isinstance(details, list) else ():
        if isinstance(detail, dict) and detail.get("type") == server.type:
            actions = _as_list(detail.get("actions"))
            allowed = [action for action in grants.ACTIONS if action in actions]
            tags = [f"tag:{tag}" for tag in _TAGS if tag in actions]
            for location in _as_list(detail.get("locations")):
                if isinstance(location, str) and (place := _place(location, server)):
                    yield from (*tags, *(f"{action}:{place}" for action in allowed))


def _place(location: str, server: ResourceServer) -> str | None:
    """Of one such as `cluster:finance/vhost:prod/queue:orders`, if it is on this server."""
    pairs = ([word for word in part.split(":") if word] for part in location.split("/"))
    named = {pair[0]: pair[1] for pair in pairs if len(pair) > 1}
    name = named.get("queue") or named.get("exchange", "*")
    if "cluster" not in named or named.get("exchange", name) != name:
        return None
    if not grants.matches(grants.pattern(named["cluster"]), to_bytes(server.id)):
        return None
    return f"{named.get('vhost', '*')}/{name}/{named.get('routing-key', '*')}"
