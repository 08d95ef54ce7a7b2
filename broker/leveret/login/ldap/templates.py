"""Fills in the `${variables}` of a template. A value stays text, and is never filled in itself."""

import re
from collections.abc import Mapping

from leveret.config.ldap_queries import VARIABLE
from leveret.core.base.text import to_bytes

Variables = Mapping[str, str]

_SPECIAL_IN_DN = re.compile(r'[\\,+"<>;=\x00-\x1f\ud800-\udfff]|\A[ #]| \Z')
_ESCAPE = re.compile(r"\\([0-9a-fA-F]{2}|.)", re.DOTALL)


def fill_text(template: str, variables: Variables) -> str:
    return VARIABLE.sub(lambda found: variables.get(found[1], found[0]), template)


def fill_pattern(template: str, variables: Variables) -> str:
    return fill_text(template, {name: re.escape(value) for name, value in variables.items()})


def fill_dn(template: str, variables: Variables) -> str:
    """Only what follows an `=` is escaped: `${user_dn}` or `CORP\\${username}` is a whole name."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in variables:
            return found[0]
        is_value = "=" in _ESCAPE.sub("", template[: found.start()]).rpartition(",")[2]
        text = variables[found[1]]
        return _SPECIAL_IN_DN.sub(lambda each: _in_hex(each[0]), text) if is_value else text

    return VARIABLE.sub(value, template)


def comparable_dn(dn: str) -> str:
    """Servers differ in how they escape a character, and in whether they escape these at all."""
    in_hex = _ESCAPE.sub(lambda each: each[0] if len(each[1]) == 2 else _in_hex(each[1]), dn)
    return in_hex.casefold().replace("\\3d", "=").replace("\\23", "#")


def _in_hex(character: str) -> str:
    return "".join(f"\\{byte:02X}" for byte in to_bytes(character))
