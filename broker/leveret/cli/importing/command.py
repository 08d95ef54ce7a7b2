"""The command line."""

import sys
from pathlib import Path

import click

from leveret.cli.remote import data_dir_option, url_option, way_to_broker


@click.command("import")
@click.argument("source", metavar="http://USER:PASSWORD@HOST:15672")
@click.option(
    "--amqp-port",
    type=click.IntRange(1, 65535),
    help="The source's AMQP port.  [default: 5672, or 5671 with https]",
)
@click.option("--follow", is_flag=True, help="Go on moving what arrives, until Ctrl-C.")
@click.option("--yes", is_flag=True, help="Do not ask before going ahead with the plan.")
@url_option
@data_dir_option
def import_(
    source: str,
    amqp_port: int | None,
    follow: bool,
    yes: bool,
    url: str | None,
    data_dir: Path | None,
) -> None:
    """Copy a running RabbitMQ's definitions, and move its messages, into a running Leveret.

    The argument names RabbitMQ. --url and --data-dir name Leveret.
    """
    # Imported here, so that the other commands start quickly.
    import asyncio

    from leveret.cli.importing.address import parse_address
    from leveret.cli.importing.plan import make_plan
    from leveret.cli.importing.takeover import take_over

    address, way = parse_address(source, amqp_port), way_to_broker(url, data_dir)
    plan = asyncio.run(make_plan(address, way))
    plan.show(follow)
    if not (yes or _is_confirmed()):
        raise click.ClickException("nothing was changed. Answer y, or give --yes, to go ahead")
    if not asyncio.run(take_over(plan, way, follow)):
        sys.exit(1)


def _is_confirmed() -> bool:
    try:
        return click.confirm("Go ahead?")
    except click.Abort:
        click.echo()
        return False
