"""What scopes such as `read:vhost/name/key` allow.

A grant is such a scope with the token's claims filled in, so that it needs the token no more.
"""

import re
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes

from leveret.core.auth.verdicts import Question
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes
from leveret.login.oauth2.token import Claims

ACTIONS = ("configure", "read", "write")
_VHOST = "{vhost}"
_NOTHING = "%%"  # No pattern with this in it matches.
_VARIABLE = re.compile(r"\{([^{}.*]*)(?:\}|\Z)")
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")

Pattern = tuple[bytes, ...]  # What lies between its stars. An empty one matches nothing.


def from_scopes(scopes: list[str], claims: Claims) -> tuple[str, ...]:
    def fill(variable: re.Match[str]) -> str:
        name = variable[1]
        value = claims[name] if isinstance(claims.get(name), str) else name
        if name == "vhost":
            return _VHOST
        return _literal(value) if len(value) <= SHORT_STRING_MAX else _NOTHING

    return tuple(
        _VARIABLE.sub(fill, scope)
        for scope in scopes
        if scope.partition(":")[0] in ACTIONS and "{" not in _VARIABLE.sub("", scope)
    )


def allow(grants: tuple[str, ...], question: Question) -> bool:
    count = {"vhost": 1, "topic": 3}.get(question.kind, 2)
    asked = [to_bytes(each) for each in (question.vhost, question.name, question.key)[:count]]
    start = "" if question.kind == "vhost" else f"{question.action}:"
    vhost = _literal(question.vhost)
    for grant in grants:
        if grant.startswith(start):
            patterns = _patterns(grant.replace(_VHOST, vhost))
            if len(patterns) >= count and all(map(matches, patterns, asked)):
                return True
    return False


def pattern(text: str) -> Pattern:
    if _BAD_ESCAPE.search(text):
        return ()
    return tuple(unquote_to_bytes(to_bytes(part)) for part in text.replace("+", " ").split("*"))


def matches(pattern: Pattern, subject: bytes) -> bool:
    """As on RabbitMQ, a star ends where what follows it is first found, so nothing is retried."""
    if not (pattern and subject.startswith(pattern[0])):
        return False
    at = len(pattern[0])
    for place, part in enumerate(pattern[1:], 1):
        if at == len(subject):
            return pattern[place:] == (b"",)
        at = subject.find(part, at)
        if at < 0:
            return False
        at += len(part)
    return at == len(subject) or (len(pattern) > 1 and not pattern[-1])


def _literal(value: str) -> str:
    """Users may choose their own names, so a star or a slash in one must mean only itself."""
    return quote(to_bytes(value), safe="")


@lru_cache(maxsize=10_000)
def _patterns(grant: str) -> tuple[Pattern, ...]:
    parts = grant.partition(":")[2].split("/")
    return tuple(map(pattern, parts)) if len(parts) in (2, 3) else ()
