"""Reads the `key = value` lines of rabbitmq.conf."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from leveret.core.base.errors import StartupError

_LINE = re.compile(r"""([^\s=]+)\s*=\s*(?:'([^']*)'|"([^"]*)"|(.*?))(?:\s+#.*)?""")
_VARIABLE = re.compile(r"\$\(\s*(\w+)\s*\)")


class Setting(NamedTuple):
    key: str
    value: str
    where: str


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StartupError(f"cannot read {path}: it is not UTF-8 text") from None


def parse_conf(text: str, name: str, environment: Mapping[str, str]) -> list[Setting]:
    settings, missing = [], []
    for number, line in enumerate(text.split("\n"), 1):
        line, where = " ".join(line.split("\t")).strip(), f"{name}:{number}"
        if not line or line.startswith("#"):
            continue
        # The line is left out of errors, since it may hold a password.
        match = _LINE.fullmatch(line) if len(line) <= 4096 else None
        if not match:
            raise StartupError(f"{where}: expected 'key = value', in at most 4096 characters")
        value = match[2] or match[3] or match[4] or ""
        missing += [f"{v} ({where})" for v in _VARIABLE.findall(value) if v not in environment]
        value = _VARIABLE.sub(lambda variable: environment.get(variable[1], ""), value)
        settings.append(Setting(match[1], value, where))
    if missing:
        raise StartupError(f"environment variables are not set: {', '.join(missing)}")
    return settings
