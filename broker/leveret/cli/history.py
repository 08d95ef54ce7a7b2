"""The commands that say what became of messages, and bring back those that were dropped."""

from typing import Any

import click

from leveret.cli.api import Api
from leveret.cli.choosing import (
    Answer,
    as_query,
    chooser,
    choosing,
    dry_run_option,
    offset_option,
    without_absent,
)
from leveret.cli.listing import (
    short_time,
    show_messages,
    show_messages_stably,
    show_skipped,
    wanted_size,
    whole_option,
)
from leveret.cli.output import echo_table, printable
from leveret.cli.remote import count_option, remote, vhost_option
from leveret.core.base.text import counted

queue_option = chooser("-q", "--queue", help="Only those that died in this queue.")


def _show_trace(trace: Answer) -> None:
    rows = trace["events"] + trace["now"]
    # One id may stand for several messages, as a request and its reply share a correlation id.
    labels = [[row["vhost"] for row in rows], [row["ids"][0] for row in rows]]
    columns = [
        [short_time(row.get("time")) or "now" for row in rows],
        *(column for column in labels if len(set(column)) > 1),
        [row["text"] for row in rows],
    ]
    echo_table((), zip(*columns, strict=True))
    if not rows:
        click.echo(printable(f"Nothing is known of {trace['id']!r}."))
    elif not (trace["now"] or trace["notes"]):
        click.echo("It is now in no queue that you may read.")
    for note in trace["notes"]:
        click.echo(note)
    if trace["since"]:
        click.echo(
            f"The history reaches back to {short_time(trace['since'])} UTC. A restart empties it."
        )


@remote(_show_trace)
@click.argument("id")
@click.option("-p", "--vhost", help="Only in this one.")
def trace(api: Api, id: str, vhost: str | None) -> object:
    """Say what became of a message, by its message id, correlation id, task id or trace id."""
    return api.get("trace", *[vhost] if vhost else [], id=id)


@remote(show_messages_stably)
@choosing
@count_option
@offset_option
@whole_option
@vhost_option
def unroutable(api: Api, whole: bool, vhost: str, **options: Any) -> object:
    """Show recent messages that no queue took."""
    return api.get("unroutable", vhost, **as_query(options))


@remote(show_messages)
@queue_option
@choosing
@click.option("-n", "--count", type=click.IntRange(0), default=100, show_default=True)
@offset_option
@whole_option
@vhost_option
def dropped(api: Api, whole: bool, vhost: str, **options: Any) -> object:
    """Show recent messages that the broker discarded, newest first."""
    return api.get("dropped", vhost, **as_query(options | {"truncate": wanted_size(whole=whole)}))


def _show_put_back(answer: Answer) -> None:
    click.echo(f"{'would ' * answer['dry_run']}put back {counted(answer['put_back'])}")
    show_skipped(answer)


@remote(_show_put_back)
@queue_option
@choosing
@click.option("--to", "destination", help="Into this queue instead.")
@click.option("-n", "--count", type=click.IntRange(0), help="Only so many of the newest.")
@dry_run_option
@vhost_option
def put_back(api: Api, vhost: str, **options: Any) -> object:
    """Return dropped messages to the queues that they died in."""
    return api.send("POST", "dropped", vhost, "put-back", body=without_absent(options))


COMMANDS = [trace, unroutable, dropped, put_back]
