"""Reads the `key = value` lines of rabbitmq.conf, and the files that it includes."""

import re
from collections.abc import Iterator, Mapping
from glob import glob
from pathlib import Path
from typing import NamedTuple

from leveret.core.base.errors import StartupError

MAX_INCLUDES = 100
_LINE = re.compile(r"""([^\s=]+)\s*=\s*(?:'([^']*)'|"([^"]*)"|(.*?))(\s*#.*)?""")
_BLOCK_START = re.compile(r"[^\s=#]+\s*=\s*'''")
_BLOCK = re.compile(r"([^\s=]+)\s*=\s*'''\n*((?s:.*?))\n*'''\s*(?:#.*)?")
_INCLUDE = re.compile(r"include\s+([^\s=].*?)(?:\s+#.*)?")
_VARIABLE = re.compile(r"\$\(\s*(\w+)\s*\)")
_FROM_FILE = re.compile(r"\$\(\s*<\s*(.+?)\s*\)")


class Setting(NamedTuple):
    key: str
    value: str
    where: str
    is_checked: bool = True  # RabbitMQ takes any key in Erlang's format, so there none is unknown.
    is_cut: bool = False  # By a `#` that may have been meant as a part of the value.


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise StartupError(f"cannot read {path}: it is not UTF-8 text") from None


def matching_files(pattern: Path) -> list[Path]:
    return [path for name in sorted(glob(str(pattern))) if (path := Path(name)).is_file()]


def parse_conf(
    text: str, path: Path, environment: Mapping[str, str], included: set[Path] | None = None
) -> list[Setting]:
    settings: list[Setting] = []
    missing: list[str] = []
    included = included or {path.resolve()}
    for number, line in _entries(text):
        line, where = " ".join(line.split("\t")).strip(), f"{path}:{number}"
        if not line or line.startswith("#"):
            continue
        # The line is left out of errors, since it may hold a password.
        is_sane = len(line) <= 4096 and "\0" not in line
        if is_sane and (match := _INCLUDE.fullmatch(line)):
            for file in _included_files(path.parent / match[1], where, included):
                settings += parse_conf(read_text(file), file, environment, included)
            continue
        if _BLOCK_START.match(line):
            if "\0" in line or not (match := _BLOCK.fullmatch(line)):
                raise StartupError(f"{where}: a value that begins with ''' must end with them")
            value, is_cut = match[2], False
        elif is_sane and (match := _LINE.fullmatch(line)):
            value = match[2] or match[3] or match[4] or ""
            is_cut = bool(match[4]) and (match[5] or " ")[0] == "#"
        else:
            raise StartupError(f"{where}: expected 'key = value', in at most 4096 characters")
        if source := _FROM_FILE.fullmatch(value):
            value = read_text(path.parent / source[1]).strip()
        else:
            missing += [f"{v} ({where})" for v in _VARIABLE.findall(value) if v not in environment]
            value = _VARIABLE.sub(lambda variable: environment.get(variable[1], ""), value)
        settings.append(Setting(match[1], value, where, is_cut=is_cut and bool(value)))
    if missing:
        raise StartupError(f"environment variables are not set: {', '.join(missing)}")
    return settings


def _entries(text: str) -> Iterator[tuple[int, str]]:
    """Each with its number. A value in triple quotes may take several lines."""
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        parts = [line]
        if _BLOCK_START.match(line.strip()) and line.count("'''") == 1:
            for _, more in lines:
                parts.append(more)
                if "'''" in more:
                    break
        yield number, "\n".join(parts)


def _included_files(pattern: Path, where: str, included: set[Path]) -> list[Path]:
    """Each file is read once, so a circle ends."""
    files = [file for file in matching_files(pattern) if file.resolve() not in included]
    included.update(file.resolve() for file in files)
    if len(included) > MAX_INCLUDES:
        raise StartupError(f"{where}: more than {MAX_INCLUDES} files are included")
    return files
