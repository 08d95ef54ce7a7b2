"""Messages to a file of JSON lines, and back."""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import click

from leveret.cli.api import Api, ApiRefusal, NoAnswer
from leveret.cli.choosing import Answer, Progress, answers, choosing, dry_run_option, offset_option
from leveret.cli.output import printable
from leveret.cli.remote import count_option, remote, vhost_option
from leveret.core.base.text import counted

BATCH_CHARACTERS = 1024 * 1024


def _show_exported(answer: Answer) -> None:
    verb = "would export" if answer["dry_run"] else "exported"
    click.echo(f"{verb} {counted(answer['exported'])}", err=True)


@remote(_show_exported)
@click.argument("queue")
@click.option("--state", type=click.Choice(["ready", "unacked", "waiting"]), default="ready")
@click.option("-o", "--output", type=click.File("w"), help="In place of standard output.")
@choosing
@count_option
@dry_run_option
@vhost_option
def export(api: Api, queue: str, output: IO[str] | None, vhost: str, **options: Any) -> object:
    """Copy a queue's messages, as a line of JSON each. They stay in the queue."""
    if click.get_current_context().params["as_json"] and not (output or options["dry_run"]):
        raise click.UsageError("messages are JSON anyway. For a summary in JSON, give --output.")
    path = ("queues", vhost, queue, "export")
    for page in answers(lambda body: api.send("POST", *path, body=body), options):
        if not options["dry_run"]:  # Which leaves the file as it is.
            _write(output or sys.stdout, page["messages"])
    if page["stopped"] == "gone":
        raise click.ClickException(f"the queue went away after {counted(page['matched'])}")
    return {"exported": page["matched"], "dry_run": options["dry_run"]}


def _write(file: IO[str], rows: list[object]) -> None:
    try:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
        file.flush()
    except BrokenPipeError:
        raise  # Its reader has seen enough, and click ends quietly.
    except OSError as error:
        with suppress(OSError):
            file.close()  # Or else it fails again at the exit.
        raise click.ClickException(f"the export is not whole: {error.strerror}") from None


def _rows(lines: Iterable[str]) -> Iterator[tuple[int, object]]:
    """Each with its size. A list, as `peek --json` prints, will do in place of lines."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for number, line in numbered:
        is_list = line.lstrip().startswith("[")
        try:
            value = json.loads(line + "".join(lines) if is_list else line)
        except (json.JSONDecodeError, RecursionError) as error:
            where = number + getattr(error, "lineno", 1) - 1 if is_list else number
            raise ValueError(f"line {where} is not JSON: {getattr(error, 'msg', error)}") from None
        for row in value if is_list else [value]:
            yield len(json.dumps(row) if is_list else line), row


def _batches(rows: Iterable[tuple[int, object]]) -> Iterator[list[object]]:
    batch: list[object] = []
    total = 0
    for size, row in rows:
        if batch and total + size > BATCH_CHARACTERS:
            yield batch
            batch, total = [], 0
        batch.append(row)
        total += size
    yield batch


@remote(lambda answer: click.echo(f"published {counted(answer['published'])}"))
@click.argument("file", type=click.File("rb"))
@click.option("-q", "--queue", help="Into this queue, and past their exchanges.")
@offset_option
@vhost_option
def republish(
    api: Api, file: IO[bytes], queue: str | None, offset: int | None, vhost: str
) -> object:
    """Publish an export again, unchanged, each message to its exchange. "-" is standard input."""
    start, count, unanswered, progress = offset or 0, 0, 0, Progress()
    rows = islice(_rows(io.TextIOWrapper(file, "utf-8-sig")), start, None)
    try:
        for batch in _batches(rows):
            body = {"messages": batch, "queue": queue, "offset": start + count}
            unanswered = len(batch)
            answer = api.send("POST", "republish", vhost, body=body)
            count, unanswered = count + answer["published"], 0
            if answer["error"]:
                raise ValueError(answer["error"])
            progress.show(f"published {counted(count)}")
    except UnicodeError:
        raise _stopped("the file is not UTF-8", start, count, 0) from None
    except ApiRefusal as error:
        raise _stopped(str(error), start, count, unanswered * (error.status >= 500)) from None
    except (ValueError, NoAnswer, KeyboardInterrupt) as error:
        raise _stopped(str(error) or "interrupted", start, count, unanswered) from None
    finally:
        progress.end()
    return {"published": count}


def _stopped(cause: str, start: int, count: int, in_doubt: int) -> click.ClickException:
    doubt = f", and perhaps up to {in_doubt} more" if in_doubt else ""
    way_on = f" Go on with --offset {start + count}." if start + count else ""
    return click.ClickException(printable(f"{cause}. Published {counted(count)}{doubt}.{way_on}"))


COMMANDS = [export, republish]
