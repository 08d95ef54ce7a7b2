"""Scenario files, and the notation for values in them."""

import hashlib
import json
import re
import secrets
import sys
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Fields = dict[str, Any]


class Failure(Exception):
    """The scenario cannot go on."""


def to_bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode("utf-8", "surrogateescape")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


# Name in a scenario -> (field table type code, struct format)
NUMBERS = {
    "i8": ("b", ">b"), "u8": ("B", ">B"), "i16": ("s", ">h"), "u16": ("u", ">H"),
    "i32": ("I", ">i"), "u32": ("i", ">I"), "i64": ("l", ">q"),
    "f32": ("f", ">f"), "f64": ("d", ">d"), "ts": ("T", ">Q"),
}  # fmt: skip
KEYWORDS = {"true": True, "false": False, "void": None}
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\]=]|[^\s{}\[\]="]+')
GENERATED = re.compile(
    r"(?P<q>amq\.gen-[\w-]+)|(?P<c>amq\.ctag-[\w-]+)|(?P<r>amq\.rabbitmq\.reply-to\.[\w+/=.-]+)"
)


class Typed(NamedTuple):
    """A table value together with its wire type: a key of NUMBERS, or "dec"."""

    kind: str
    value: Any


class Word(str):
    """A string written without quotes, which may therefore name a bit."""


def filler(size: int) -> str:
    """Text that never repeats, so that swapped or doubled body frames show."""
    return "".join(f"{offset:07x}_" for offset in range(0, size, 8))[:size]


class Notation:
    """Converts between scenario text and values, hiding the names that differ between runs."""

    def __init__(self) -> None:
        self.prefix = f"t{secrets.token_hex(4)}-"
        self.aliases: dict[str, str] = {}

    def parse(self, text: str) -> tuple[list[Any], Fields]:
        return self._items(deque([*TOKEN.findall(text), ""]), "")

    def _items(self, tokens: deque[str], closer: str) -> tuple[list[Any], Fields]:
        positional, named = [], {}
        while tokens[0] != closer:
            value = self._value(tokens)
            if tokens[0] == "=":
                tokens.popleft()
                named[str(value)] = self._value(tokens)
            else:
                positional.append(value)
        tokens.popleft()
        return positional, named

    def _value(self, tokens: deque[str]) -> Any:
        token = tokens.popleft()
        kind, _, rest = token.partition(":")
        if token in ("", "=", "]", "}"):
            raise Failure(f"syntax error at {token or 'end of line'}")
        if token == "[":
            return self._items(tokens, "]")[0]
        if token == "{":
            return self._items(tokens, "}")[1]
        if token in KEYWORDS:
            return KEYWORDS[token]
        if token.startswith('"'):
            return self._expand(json.loads(token))
        if re.fullmatch(r"-?\d+", token):
            return int(token)
        if not rest:
            return Word(self._expand(token))
        if kind == "hex":
            return bytes.fromhex(rest)
        if kind == "fill":
            return filler(int(rest))
        if kind == "dec":
            return Typed(kind, rest)
        if kind in NUMBERS:
            return Typed(kind, json.loads(rest))
        raise Failure(f"unknown type in {token}")

    def _expand(self, text: str) -> str:
        names = {alias: name for name, alias in self.aliases.items()}
        return re.sub(r"\$[qcr]\d+", lambda m: names[m[0]], text.replace("@", self.prefix))

    def _alias(self, match: re.Match[str]) -> str:
        stem = f"${match.lastgroup}"
        number = 1 + sum(alias.startswith(stem) for alias in self.aliases.values())
        return self.aliases.setdefault(match[0], f"{stem}{number}")

    def show(self, value: Any) -> str:
        match value:
            case None | bool():
                return "void" if value is None else json.dumps(value)
            case Typed("ts", seconds) if abs(seconds - time.time()) < 600:
                return "ts:now"
            case Typed(kind, number):
                return f"{kind}:{number}"
            case bytes():
                return f"hex:{value.hex()}"
            case list():
                return "[" + " ".join(map(self.show, value)) + "]"
            case dict():
                pairs = (f"{self.show(key)}={self.show(value[key])}" for key in sorted(value))
                return "{" + " ".join(pairs) + "}"
            case str():
                return self._show_text(value)
        return str(value)

    def _show_text(self, text: str) -> str:
        if len(text) > 40 and text == filler(len(text)):
            return f"fill:{len(text)}"
        if len(text) > 1000:
            return f"sha256:{hashlib.sha256(to_bytes(text)).hexdigest()[:16]}:{len(text)}"
        text = GENERATED.sub(self._alias, text).replace(self.prefix, "@")
        plain = re.fullmatch(r"[A-Za-z@$*#][\w@$*#./-]*", text, re.ASCII) and text not in KEYWORDS
        return text if plain else json.dumps(text)


@dataclass
class Step:
    text: str
    line: int
    frames: list[str]


@dataclass
class Scenario:
    path: Path
    title: str
    steps: list[Step] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.path.stem}: {self.title}"


def load(path: Path) -> list[Scenario]:
    scenarios: list[Scenario] = []
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        line = line.strip()
        if line.startswith("== "):
            scenarios.append(Scenario(path, line[3:]))
        elif not line or line.startswith("#"):
            continue
        elif not scenarios or (line.startswith("-> ") and not scenarios[-1].steps):
            sys.exit(f"{path}:{number}: this line belongs to no scenario or step")
        elif line.startswith("-> "):
            scenarios[-1].steps[-1].frames.append(line[3:])
        else:
            text, arrow, frame = line.partition(" -> ")
            scenarios[-1].steps.append(Step(text.strip(), number, [frame] if arrow else []))
    return scenarios


def save(path: Path, scenarios: list[Scenario]) -> None:
    """Write the frames of these scenarios back, leaving the rest of the file as it is."""
    steps = {step.line: step for scenario in scenarios for step in scenario.steps}
    lines, replaced = [], False
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        if step := steps.get(number):
            replaced = True
            if len(step.frames) == 1 and len(step.text) + len(step.frames[0]) < 116:
                lines.append(f"{step.text}  -> {step.frames[0]}")
            else:
                lines += [step.text, *(f"    -> {frame}" for frame in step.frames)]
        elif not (replaced and line.lstrip().startswith("-> ")):
            replaced = replaced and not line.startswith("== ")
            lines.append(line)
    path.write_text("\n".join(lines) + "\n", "utf-8")
