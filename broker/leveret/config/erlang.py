"""Reads the Erlang terms in enabled_plugins and rabbitmq.config."""

import re
from collections import deque

from leveret.config.conf import Setting
from leveret.core.base.errors import StartupError

Term = str | list["Term"] | tuple["Term", ...]

MAX_DEPTH = 32
_TOKEN = re.compile(r"""%.*|<<|>>|"(?:[^"\\]|\\.)*"|'[^']*'|-?\d+\.\d+|[\w@-]+|\S""")
_CLOSERS = {"[": "]", "{": "}"}
# Where the old format's name differs from rabbitmq.conf's.
_PREFIXES = {
    "rabbit": "",
    "rabbitmq_management": "management.",
    "rabbitmq_prometheus": "prometheus.",
}
_RENAMED = {
    "vm_memory_high_watermark": "vm_memory_high_watermark.relative",
    "disk_free_limit": "disk_free_limit.absolute",
    "disk_free_limit.mem_relative": "disk_free_limit.relative",
    "management.tcp_config.port": "management.tcp.port",
    **{
        f"default_permissions.{n}": f"default_permissions.{name}"
        for n, name in enumerate(("configure", "write", "read"), 1)
    },
}


def parse_list(text: str, name: str) -> list[Term]:
    tokens = deque(t for t in _TOKEN.findall(text) if t[0] != "%" and t not in ("<<", ">>"))
    try:
        term = _term(tokens, 0) if tokens else []
        if not isinstance(term, list) or list(tokens) not in ([], ["."]):
            raise ValueError("expected one list")
    except IndexError:
        raise StartupError(f"{name} is not an Erlang list: a bracket is not closed") from None
    except ValueError as error:
        raise StartupError(f"{name} is not an Erlang list: {error}") from None
    return term


def _term(tokens: deque[str], depth: int) -> Term:
    token = tokens.popleft()
    if token not in _CLOSERS:
        if len(token) == 1 and not token.isalnum():
            raise ValueError(f"unexpected '{token}'")
        return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "\"'" else token
    if depth == MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} deep")
    items: list[Term] = []
    while tokens[0] != _CLOSERS[token]:
        items.append(_term(tokens, depth + 1))
        if tokens[0] != _CLOSERS[token] and tokens.popleft() != ",":
            raise ValueError("a comma is missing")
    tokens.popleft()
    return items if token == "[" else tuple(items)


def parse_config(text: str, name: str) -> list[Setting]:
    """As the settings that rabbitmq.conf would hold."""
    settings: list[Setting] = []

    def flatten(key: str, term: Term) -> None:
        match term:
            case str(value):
                settings.append(Setting(_RENAMED.get(key, key), value, name))
            case tuple((str(host), str(port))) if "_listeners" in key:
                flatten(key, f"{host}:{port}")
            case tuple((str(inner), value)):
                flatten(f"{key}.{inner}".lstrip("."), value)
            case list(items):
                if key == "loopback_users" or not items:
                    flatten(key, "none")
                for number, item in enumerate(items, 1):
                    if key in ("loopback_users", "default_user_tags"):
                        flatten(f"{key}.{item}", "true")
                    elif isinstance(item, str) or key.endswith("_listeners"):
                        flatten(f"{key}.{number}", item)
                    else:
                        flatten(key, item)
            case _:
                raise StartupError(f"{name}: cannot read the value of '{key}'")

    for section in parse_list(text, name):
        match section:
            case tuple((str(application), list(items))):
                for item in items:
                    flatten(_PREFIXES.get(application, f"{application}.").rstrip("."), item)
            case _:
                raise StartupError(f"{name}: expected {{application, [settings]}}")
    renamed = [
        (re.sub(r"^(tcp|ssl)_listeners", r"listeners.\1", key), value) for key, value, _ in settings
    ]
    return [Setting(key, value, name) for key, value in renamed]
