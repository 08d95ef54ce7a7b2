"""All the commands of `leveret`."""

import click

from leveret.cli import backlogs, commands, history, transfer
from leveret.cli.backups import backup, restore
from leveret.cli.importing.command import import_
from leveret.cli.migrate import migrate
from leveret.cli.serve import serve
from leveret.version import VERSION

REMOTE = [each for module in (commands, backlogs, history, transfer) for each in module.COMMANDS]


@click.group(commands=[serve, backup, restore, import_, migrate, *REMOTE])
@click.version_option(VERSION, prog_name="leveret")
def leveret() -> None:
    """A message broker that stands in for RabbitMQ."""
