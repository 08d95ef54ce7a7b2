"""The `leveret` command."""

import gc
import sys

import click

from leveret.cli.output import run
from leveret.cli.serve import serve


def main() -> None:
    gc.set_threshold(100_000)  # Imports make many objects, and little garbage.
    if sys.argv[1:2] == ["serve"]:  # A start need not wait for what the other commands import.
        run(click.Group(commands=[serve]), "leveret")
    else:
        from leveret.cli.group import leveret

        run(leveret, "leveret")
