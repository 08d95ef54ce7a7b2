"""Hides what may differ between correct servers."""

from __future__ import annotations

import time
from collections.abc import Iterator

from conformance.resp.notation import (
    Frame,
)

CLOCK_SLACK_MS = 86_400_000
AGE_STEP_MS = 10_000  # idle times are rounded down to this
TYPE_NAMES = {":": "integer", "$": "string", "=": "verbatim string", "*": "array", "%": "map"}
OPAQUE_FIELDS = {"radix-tree-keys", "radix-tree-nodes"}
OPAQUE_HELLO_FIELDS = {"server", "version", "id", "modules"}
AGE_FIELDS = {"idle", "inactive"}


def walk(frame: Frame) -> Iterator[Frame]:
    yield frame
    for item in frame.items:
        yield from walk(item)


def mask(frame: Frame, label: str) -> None:
    frame.kind, frame.text, frame.items = "", f"<{label}>", []


def mask_value(frame: Frame) -> None:
    """Keep only the type."""
    if frame.kind in TYPE_NAMES:
        mask(frame, TYPE_NAMES[frame.kind])


def mask_age(frame: Frame) -> None:
    if frame.kind == ":" and int(frame.text) >= 0:
        mask(frame, f"about {int(frame.text) // AGE_STEP_MS * AGE_STEP_MS} ms")


def is_now(milliseconds: str) -> bool:
    return abs(int(milliseconds) - time.time() * 1000) < CLOCK_SLACK_MS


def mask_xinfo(reply: Frame) -> None:
    for frame in walk(reply):
        if frame.kind == ":" and is_now(frame.text):
            mask(frame, "now")
        if frame.items and frame.items[0].text in ("length", "name") and len(frame.items) % 2 == 0:
            for key, value in frame.pairs():
                if key.text in OPAQUE_FIELDS:
                    mask_value(value)
                elif key.text in AGE_FIELDS:
                    mask_age(value)


def mask_claims(reply: Frame) -> None:
    """An entry that was released has been idle since 1970."""
    for frame in walk(reply):
        if [item.kind for item in frame.items] == ["$", "*", ":", ":"]:
            if is_now(frame.items[2].text):
                mask(frame.items[2], "now")
            mask_age(frame.items[2])


def mask_by_command(command: str, reply: Frame) -> None:
    if command == "HELLO":
        for key, value in reply.pairs():
            if key.text in OPAQUE_HELLO_FIELDS:
                mask_value(value)
    elif command == "XINFO":
        mask_xinfo(reply)
    elif command == "XREADGROUP":
        mask_claims(reply)
    elif command == "XPENDING":
        for row in reply.items:
            if len(row.items) == 4:
                mask_age(row.items[2])
    elif command == "HGETALL":
        reply.items = [each for pair in sorted(reply.pairs(), key=str) for each in pair]
    elif command in ("KEYS", "SMEMBERS", "SUNION", "SINTER", "SDIFF"):
        reply.items.sort(key=str)


def mask_by_options(options: dict[str, list[int]], frames: list[Frame]) -> None:
    if "sort" in options:
        (frames if len(frames) > 1 else frames[0].items).sort(key=str)
    if "sortnames" in options and all(len(frame.items) == 3 for frame in frames):
        for frame, name in zip(frames, sorted((f.items[1] for f in frames), key=str), strict=True):
            frame.items[1] = name
    for frame in frames:
        if "between" in options and frame.kind == ":":
            low, high = options["between"]
            if low <= int(frame.text) <= high:
                mask(frame, f"{low} to {high}")
        if "code" in options and frame.kind == "-":
            frame.text = frame.text.partition(" ")[0] + " ..."
        if "type" in options:
            mask_value(frame)
