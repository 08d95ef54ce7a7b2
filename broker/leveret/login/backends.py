"""Makes the back ends that the configuration names. The others are not even imported."""

from importlib import import_module

from leveret.config.logins import CACHED, Step
from leveret.config.model import Config
from leveret.core.auth.identity import INTERNAL
from leveret.core.base.errors import StartupError
from leveret.core.node import Node
from leveret.login.backend import Backend
from leveret.login.cache import Cache
from leveret.login.gate import Gate
from leveret.login.internal import InternalBackend

# Each has `create(config, clock)`, which may raise StartupError.
_MODULES = {
    "http": "leveret.login.http",
    "ldap": "leveret.login.ldap.backend",
    "oauth2": "leveret.login.oauth2.backend",
}


def make_backends(steps: list[Step], config: Config, node: Node) -> dict[str, Backend]:
    """Raises StartupError."""
    made: dict[str, Backend] = {
        INTERNAL: InternalBackend(node),
        "internal_loopback": InternalBackend(node, is_only_local=True),
    }
    for name in {name for step in steps for name in step} - made.keys():
        plain = name.removeprefix(CACHED)
        if plain not in made:
            made[plain] = Gate(_load(plain, config, node))
        if plain != name:
            made[name] = Cache(made[plain], config.logins.cache, node.clock)
    return made


def _load(name: str, config: Config, node: Node) -> Backend:
    try:
        module = import_module(_MODULES[name])
    except ModuleNotFoundError as error:
        raise StartupError(
            f"the {name} back end needs the package {error.name}: "
            f"install Leveret with the extra [{name}]"
        ) from None
    backend: Backend = module.create(config, node.clock)
    return backend
