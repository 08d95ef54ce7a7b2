"""Importing and exporting definitions."""

import json
import sys
from pathlib import Path
from typing import Literal

from leveret.cli.rabbitmq.tool import BAD_DATA, Commands, Failure, Tool

commands = Commands()


@commands.add()
def import_definitions(tool: Tool, file: str = "-", *, format_: Literal["json"] = "json") -> None:
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}", BAD_DATA) from None
    source = "standard input" if file == "-" else f'a file at "{file}"'
    tool.announce(f"Importing definitions in {format_.upper()} from {source} ...")
    tool.api.send("POST", "definitions", body=data)


@commands.add()
def export_definitions(tool: Tool, file: str, *, format_: Literal["json"] = "json") -> None:
    text = json.dumps(tool.api.get("definitions"))
    if file == "-":
        tool.has_answered = True
        sys.stdout.write(text)
        return
    tool.announce(f'Exporting definitions in {format_.upper()} to a file at "{file}" ...')
    try:
        Path(file).write_text(text)
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}", BAD_DATA) from None
