"""Reads and writes scenario files."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

LONG_BULK = 200  # longer strings are compared by length and checksum
STEP = re.compile(r"([a-z]?)(>>|>\?|>!|>|<\?|<|\.)(?: +(.*))?")
HEADER = re.compile(r"=== (\S+)( \[once\])?")
TOKEN = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(\S+)""")
ESCAPES = {"r": "\r", "n": "\n", "t": "\t", '"': '"', "\\": "\\"}
OPTION_ARITY = {
    "read": 1,
    "times": 1,
    "sort": 0,
    "sortnames": 0,
    "between": 2,
    "type": 0,
    "code": 0,
}


class CorpusError(Exception):
    """A scenario file is malformed."""


class WireError(Exception):
    """The server sent something that is not RESP, or sent it too late."""


@dataclass
class Frame:
    """A RESP value. `kind` is its type byte, or "" for text that is shown as it is."""

    kind: str
    text: str = ""
    items: list[Frame] = field(default_factory=list)

    def pairs(self) -> list[tuple[Frame, Frame]]:
        return list(zip(self.items[::2], self.items[1::2], strict=False))

    def __str__(self) -> str:
        if self.kind == "%":
            return "{" + ", ".join(f"{key}: {value}" for key, value in self.pairs()) + "}"
        if self.kind in ("*", "~", ">"):
            return f"{self.kind.strip('*')}[{', '.join(map(str, self.items))}]"
        if self.kind == "$":
            if len(self.text) > LONG_BULK:
                return f"<{len(self.text)} bytes, crc {zlib.crc32(to_bytes(self.text)):08x}>"
            return '"' + escape(self.text).replace('"', '\\"') + '"'
        shown = self.kind.strip(":") + escape(self.text)
        return shown[:-1] + "\\x20" if shown.endswith(" ") else shown


@dataclass
class Step:
    line: int
    source: str
    conn: str
    op: str
    args: list[str]
    options: dict[str, list[int]]
    expected: dict[int, list[str]] = field(default_factory=lambda: {2: [], 3: []})


@dataclass
class Scenario:
    path: Path
    name: str
    protocols: tuple[int, ...]
    steps: list[Step] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.path.stem}/{self.name}"


def to_bytes(text: str) -> bytes:
    """Wire data is held as str, one character per byte."""
    return text.encode("latin-1")


def escape(text: str) -> str:
    return text.encode("unicode_escape").decode("ascii")


def unescape(text: str) -> str:
    return re.sub(
        r"\\(?:x([0-9a-fA-F]{2})|(.))",
        lambda m: chr(int(m[1], 16)) if m[1] else ESCAPES[m[2]],
        text,
    )


# Scenario files


def parse_step(number: int, line: str) -> Step:
    if re.fullmatch(r"sleep \d+", line):
        return Step(number, line, "", "sleep", line.split()[1:], {})
    match = STEP.fullmatch(line)
    if not match:
        raise ValueError("not a step")
    parts: list[list[str]] = [[]]
    for token in TOKEN.finditer(match[3] or ""):
        quoted, literal, bare = token.groups()
        if bare == "|":
            parts.append([])
        else:
            parts[-1].append(unescape(quoted) if quoted is not None else bare or literal)
    options = {name: [int(value) for value in values] for name, *values in parts[1:]}
    if any(OPTION_ARITY.get(name) != len(values) for name, values in options.items()):
        raise ValueError("bad option")
    if match[2].startswith(">") != bool(parts[0]):
        raise ValueError("only the steps that send take arguments, and they need some")
    return Step(number, line, match[1] or "a", match[2], parts[0], options)


def load(path: Path) -> list[Scenario]:
    scenarios: list[Scenario] = []
    for number, line in enumerate(path.read_text("latin-1").split("\n"), 1):
        try:
            if not line.strip() or line.startswith("#"):
                continue
            if header := HEADER.fullmatch(line):
                scenarios.append(Scenario(path, header[1], (2,) if header[2] else (2, 3)))
            elif line.startswith(" "):
                reply = line.strip()
                expected = scenarios[-1].steps[-1].expected
                if reply.startswith(("resp2 ", "resp3 ")):
                    expected[int(reply[4])].append(reply[6:])
                else:
                    expected[2].append(reply)
                    expected[3].append(reply)
            else:
                scenarios[-1].steps.append(parse_step(number, line))
        except (ValueError, LookupError) as error:
            raise CorpusError(f"{path}:{number}: cannot parse {line!r}: {error}") from error
    for scenario in scenarios:
        if not scenario.steps:
            raise CorpusError(f"{path}: {scenario.name} has no steps")
    return scenarios


def save(path: Path, scenarios: list[Scenario]) -> None:
    """Rewrite the expected replies in a file and leave its other lines alone."""
    replies: dict[int, list[str]] = {}
    for scenario in scenarios:
        for step in scenario.steps:
            replies[step.line] = []
            for two, three in zip(
                step.expected[2], step.expected[scenario.protocols[-1]], strict=True
            ):
                replies[step.line] += [two] if two == three else [f"resp2 {two}", f"resp3 {three}"]
    lines: list[str] = []
    for number, line in enumerate(path.read_text("latin-1").split("\n"), 1):
        if not line.startswith(" "):
            lines += [line, *(f"    {reply}" for reply in replies.get(number, []))]
    path.write_text("\n".join(lines), "latin-1")


# The wire
