"""The `leveret` command."""

import sys

import click

from leveret.cli.serve import serve
from leveret.version import VERSION


@click.group(commands=[serve])
@click.version_option(VERSION, prog_name="leveret")
def leveret() -> None:
    """An AMQP 0-9-1 message broker that stands in for RabbitMQ."""


def main() -> None:
    try:
        leveret.main(prog_name="leveret", standalone_mode=False)
    except click.ClickException as error:
        click.echo(
            error.format_message() if len(sys.argv) == 1 else f"leveret: {error.format_message()}",
            err=True,
        )
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
