"""Parses Erlang's terms. Atoms, strings, binaries and numbers all become text."""

import re
from collections import deque

from leveret.core.base.errors import StartupError
from leveret.core.base.text import to_bytes, to_text

Term = str | list["Term"] | tuple["Term", ...]

MAX_DEPTH = 32
_TOKEN = re.compile(
    r"""%.*|<<|>>|=>|\#\{|"{3}|(?:~[bs]?)?"(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\.)*'|\$\\?."""
    r"|fun\s+\w+:\w+/\d+|[-+]?\d[\d_]*(?:\#\w+|\.\d+(?:[eE][-+]?\d+)?)?(?![\w@-])|[\w@-]+|\S"
)
_CLOSERS = {"[": "]", "{": "}", "#{": "}", "<<": ">>"}
_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{2}|\{[0-9a-fA-F]{1,6}\})|([0-7]{1,3})|\^(.)|(.))", re.DOTALL
)
_LETTERS = dict(zip("bdefnrstv", "\b\x7f\x1b\f\n\r \t\v", strict=True))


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
        item = _segment(tokens) if token == "<<" else _term(tokens, depth + 1)
        if tokens[0] == "=>":
            tokens.popleft()
            item = item, _term(tokens, depth + 1)
        items.append(item)
        if tokens[0] != _CLOSERS[token] and tokens.popleft() != ",":
            raise ValueError("a comma is missing")
    tokens.popleft()
    if token == "<<":
        return to_text(to_bytes("".join(map(str, items))))
    return tuple(items) if token == "{" else items


def _segment(tokens: deque[str]) -> str:
    """Of a binary. A number or an escape in it is a byte, unless its type is utf8."""
    token = tokens.popleft()
    if re.fullmatch(r"[0-9]{1,7}|16#[0-9a-fA-F]{1,6}", token):
        token = f'"\\x{{{int(token[3:], 16) if "#" in token else int(token):x}}}"'
    if not token.startswith('"'):
        raise ValueError("a binary may hold only strings and numbers")
    text = _quoted(token, tokens)
    if tokens[0] != "/":
        return _ESCAPE.sub(lambda escape: to_text(bytes([ord(_unescaped(escape))])), text)
    if (tokens.popleft(), tokens.popleft()) != ("/", "utf8"):
        raise ValueError("the type of a binary's part must be utf8")
    return _ESCAPE.sub(_unescaped, text)


def _scalar(token: str, tokens: deque[str]) -> str:
    if len(token) == 1 and not token.isalnum():
        raise ValueError(f"unexpected '{token}'")
    if token[0] not in "\"'~":
        return token.replace("_", "") if re.fullmatch(r"[\d_]+", token) else token
    return _ESCAPE.sub(_unescaped, _quoted(token.lstrip("~bs"), tokens))


def _quoted(token: str, tokens: deque[str]) -> str:
    """Strings that follow one another are one."""
    if token == '"""':
        raise ValueError("Leveret cannot read a string in triple quotes")
    parts = [token[1:-1]]
    while token[0] == '"' and tokens and len(tokens[0]) > 1 and tokens[0][0] == '"':
        parts.append(tokens.popleft()[1:-1])
    return "".join(parts)


def _unescaped(escape: re.Match[str]) -> str:
    hexadecimal, octal, control, letter = escape.groups()
    if letter:
        return _LETTERS.get(letter, letter)
    if control:
        return chr(ord(control) & 31)
    return chr(int(hexadecimal.strip("{}"), 16) if hexadecimal else int(octal, 8))
