"""The commands that look at, move or delete the chosen messages of a queue."""

from typing import Any

import click

from leveret.cli.api import Api
from leveret.cli.choosing import Answer, answers, as_query, choosing, dry_run_option, offset_option
from leveret.cli.listing import show_messages_stably, show_skipped, wanted_size, whole_option
from leveret.cli.remote import count_option, remote, vhost_option
from leveret.core.base.text import counted

_STOPS = {
    "count": "stopped at the count that was asked for",
    "full": "stopped, since a queue is full",
    "gone": "stopped, since a queue was deleted or the broker is stopping",
}


@remote(show_messages_stably)
@click.argument("name")
@click.option(
    "--state", type=click.Choice(["ready", "unacked", "waiting", "delayed"]), default="ready"
)
@click.option("-n", "--count", type=click.IntRange(0), default=10, show_default=True)
@offset_option
@choosing
@whole_option
@vhost_option
def peek(api: Api, name: str, state: str, whole: bool, vhost: str, **options: Any) -> object:
    """Show a queue's messages, or an exchange's delayed ones, and change nothing."""
    query = as_query(options | {"truncate": wanted_size(whole=whole)})
    if state == "delayed":
        path = ("exchanges", vhost, name, "delayed")
    else:
        path, query["state"] = ("queues", vhost, name, "peek"), state
    pages = answers(lambda parameters: api.get(*path, **parameters), query)
    return [row for page in pages for row in page["messages"]]


def _remove(api: Api, vhost: str, queue: str, action: str, options: dict[str, Any]) -> Answer:
    *_, last = answers(
        lambda body: api.send("POST", "queues", vhost, queue, action, body=body), options
    )
    return last


def _show_removal(answer: Answer) -> None:
    done, verb = ("moved", "move") if "moved" in answer else ("deleted", "delete")
    rest = f"{answer['left']} ready and {answer['unacked']} unacked"
    if answer["dry_run"]:
        click.echo(f"would {verb} {counted(answer[done])}, and leave {rest}")
    else:
        click.echo(f"{done} {counted(answer[done])}, and left {rest}")
    show_skipped(answer)
    if answer["stopped"] in _STOPS:
        click.echo(_STOPS[answer["stopped"]])


@remote(_show_removal)
@click.argument("queue")
@choosing
@count_option
@dry_run_option
@vhost_option
def replay(api: Api, queue: str, vhost: str, **options: Any) -> object:
    """Return dead letters to the queues that they died in."""
    return _remove(api, vhost, queue, "replay", options)


@remote(_show_removal)
@click.argument("source")
@click.argument("destination")
@choosing
@count_option
@dry_run_option
@vhost_option
def move(api: Api, source: str, vhost: str, **options: Any) -> object:
    """Move messages from one queue to another."""
    return _remove(api, vhost, source, "move", options)


@remote(_show_removal)
@click.argument("queue")
@choosing
@count_option
@dry_run_option
@vhost_option
def delete(api: Api, queue: str, vhost: str, **options: Any) -> object:
    """Delete the chosen messages of a queue, for good."""
    return _remove(api, vhost, queue, "delete", options)


COMMANDS = [peek, replay, move, delete]
