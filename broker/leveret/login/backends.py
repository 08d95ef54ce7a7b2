"""Makes the back ends that the configuration names. The others are not even imported."""

from importlib import import_module

from leveret.config.logins import CACHED, Pairing
from leveret.config.model import Config
from leveret.core.auth.identity import INTERNAL
from leveret.core.base.errors import StartupError
from leveret.core.node import Node
from leveret.login.backend import Authority
from leveret.login.cache import Cache
from leveret.login.gate import Gate
from leveret.login.internal import InternalBackend

# Each has `create(config, clock)`, which may raise StartupError.
_MODULES = {
    "http": "leveret.login.http",
    "ldap": "leveret.login.ldap.backend",
    "oauth2": "leveret.login.oauth2.backend",
}


def make_backends(chain: list[Pairing], config: Config, node: Node) -> dict[str, Authority]:
    """Raises StartupError."""
    made: dict[str, Authority] = {
        INTERNAL: InternalBackend(node),
        "internal_loopback": InternalBackend(node, is_only_local=True),
    }
    for name in {name for pairing in chain for name in pairing} - made.keys():
        plain = name.removeprefix(CACHED)
        if plain not in made:
            made[plain] = Gate(_load(plain, config, node))
        if plain != name:
            made[name] = Cache(made[plain], config.logins.cache, node.clock)
    return made


def _load(name: str, config: Config, node: Node) -> Authority:
    try:
        module = import_module(_MODULES[name])
    except ModuleNotFoundError as error:
        raise StartupError(
            f"the {name} back end needs the package {error.name}: "
            f"install Leveret with the extra [{name}]"
        ) from None
    backend: Authority = module.create(config, node.clock)
    return backend
