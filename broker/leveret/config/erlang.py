"""Parses Erlang's terms. Atoms, strings, binaries and numbers all become text."""

import re
from collections import deque

from leveret.core.base.errors import StartupError

Term = str | list["Term"] | tuple["Term", ...]

MAX_DEPTH = 32
_TOKEN = re.compile(
    r"""%.*|<<|>>|=>|\#\{|"(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\.)*'|\$\\?."""
    r"|fun\s+\w+:\w+/\d+|[-+]?\d[\d_]*(?:\#\w+|\.\d+(?:[eE][-+]?\d+)?)?(?![\w@-])|[\w@-]+|\S"
)
_CLOSERS = {"[": "]", "{": "}", "#{": "}", "<<": ">>"}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "s": " "}


def parse_list(text: str, name: str) -> list[Term]:
    found = [match for match in _TOKEN.finditer(text) if not match[0].startswith("%")]
    tokens = deque(match[0] for match in found)
    try:
        term = _term(tokens, 0) if tokens else []
        if not isinstance(term, list) or list(tokens) not in ([], ["."]):
            raise ValueError("expected one list")
    except IndexError:
        raise StartupError(f"{name} is not an Erlang list: a bracket is not closed") from None
    except ValueError as error:
        line = text.count("\n", 0, found[len(found) - len(tokens) - 1].start()) + 1
        raise StartupError(f"{name}:{line} is not an Erlang list: {error}") from None
    return term


def _term(tokens: deque[str], depth: int) -> Term:
    token = tokens.popleft()
    if token not in _CLOSERS:
        return _scalar(token, tokens)
    if depth == MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} deep")
    items: list[Term] = []
    while tokens[0] != _CLOSERS[token]:
        item = _term(tokens, depth + 1)
        if tokens[0] in ("=>", "/"):  # A map's value, or the type of a binary's part.
            item = (item, _term(tokens, depth + 1)) if tokens.popleft() == "=>" else item
            if token == "<<":
                tokens.popleft()
        items.append(item)
        if tokens[0] != _CLOSERS[token] and tokens.popleft() != ",":
            raise ValueError("a comma is missing")
    tokens.popleft()
    if token == "<<":
        return "".join(map(str, items))
    return tuple(items) if token == "{" else items


def _scalar(token: str, tokens: deque[str]) -> str:
    if len(token) == 1 and not token.isalnum():
        raise ValueError(f"unexpected '{token}'")
    if token[0] not in "\"'":
        return token.replace("_", "") if re.fullmatch(r"[\d_]+", token) else token
    parts = [token[1:-1]]
    while token[0] == '"' and tokens and len(tokens[0]) > 1 and tokens[0][0] == '"':
        parts.append(tokens.popleft()[1:-1])
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), "".join(parts))
