"""`leveret backup` and `leveret restore`."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from leveret.cli.api import Api, ApiRefusal, NoAnswer
from leveret.cli.output import progress_bar
from leveret.config.places import DATA_FILE, Places
from leveret.core.base.errors import StartupError
from leveret.store.errors import Damaged, Unavailable

if TYPE_CHECKING:
    from leveret.store.backup import Original

BROKER_SECONDS = 60
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--data-dir", type=FOLDER, help="The broker's folder.  [default: ./leveret-data]")
def backup(file: Path, data_dir: Path | None) -> None:
    """Copy all that a broker has stored to FILE, whether it is serving or stopped."""
    from leveret.store.backup import require_replaceable, write_backup

    if str(file) == "-":
        raise click.UsageError("FILE cannot be standard output")
    with _explained("no backup was made"):
        require_replaceable(file)
        with _original(data_dir, file) as original, progress_bar("Copying") as report:
            write_backup(original, file.resolve(), report)
    click.echo(f"Done. {file} has {file.stat().st_size:,} bytes.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data-dir", type=FOLDER, required=True, help="A folder that holds no data yet.")
def restore(file: Path, data_dir: Path) -> None:
    """Check a backup, and make a data folder of it."""
    from leveret.store.backup import restore_backup

    with _explained("nothing was restored"), progress_bar("Restoring") as report:
        taken_at = datetime.fromtimestamp(restore_backup(file, data_dir, report)).astimezone()
    click.echo(f"Done. {data_dir} holds the data of {taken_at.isoformat(' ')}.")


@contextmanager
def _original(data_dir: Path | None, file: Path) -> Iterator["Original"]:
    from leveret.store.backup import IN_MEMORY, IN_POSTGRES, PART_BYTES, Original, at_rest

    if not data_dir and os.environ.get("LEVERET_STORE"):
        raise Unavailable(IN_POSTGRES)
    places = Places(os.environ)
    folder = data_dir or places.data_dir()
    with ExitStack() as opened:
        answer = None
        if hasattr(socket, "AF_UNIX"):
            api = Api([data_dir] if data_dir else places.control_dirs(folder), BROKER_SECONDS)
            with suppress(NoAnswer):
                answer = opened.enter_context(api.stream("POST", "local", "backup"))
        if answer:
            shares_disk = (
                folder.exists() and folder.stat().st_dev == file.resolve().parent.stat().st_dev
            )
            keep_free = int(answer.headers["X-Keep-Free"]) if shares_disk else 0
            parts = iter(partial(answer.read, PART_BYTES), b"")
            yield Original(int(answer.headers["Content-Length"]), parts, keep_free)
        elif (folder / DATA_FILE).exists():
            yield opened.enter_context(at_rest(folder))
        else:
            raise Unavailable(
                f"{folder} holds no {DATA_FILE}. Name the broker's folder with --data-dir. "
                f"Otherwise, {IN_POSTGRES}; and {IN_MEMORY}"
            )


@contextmanager
def _explained(outcome: str) -> Iterator[None]:
    try:
        yield
    except (Damaged, StartupError, Unavailable, ApiRefusal) as error:
        raise click.ClickException(f"{outcome}: {error}") from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{outcome}: {where}{error.strerror or error}") from None
