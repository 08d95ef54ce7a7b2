"""`python -m leveret.cli.rabbitmq NAME ...` acts as the RabbitMQ tool NAME."""

import inspect
import os
import sys
from typing import Any

import click

from leveret.cli.api import Api, ApiRefusal
from leveret.cli.output import run
from leveret.cli.rabbitmq import control, diagnostics, lifecycle, plugins
from leveret.cli.rabbitmq.tool import Failure, Tool
from leveret.cli.serve import serve
from leveret.config.places import Places

TOOLS = {
    "rabbitmqctl": diagnostics.commands | control.commands | lifecycle.commands,
    "rabbitmq-diagnostics": diagnostics.commands | control.commands | lifecycle.commands,
    "rabbitmq-plugins": plugins.commands,
}
USAGE_ERROR = 64


@click.command()
@click.argument("words", nargs=-1)
@click.option("-q", "--quiet", is_flag=True)
@click.option("-s", "--silent", is_flag=True)
@click.option("-p", "--vhost", default="/")
@click.option("-n", "--node")
@click.option("-t", "--timeout", type=click.FloatRange(0, 86400, min_open=True), default=60)
@click.option("--formatter", type=click.Choice(["table", "json"]), default="table")
@click.option("--no-table-headers", is_flag=True)
@click.option("--priority", type=int, default=0)
@click.option("--apply-to", default="all")
@click.option("--description")
@click.option("--default-queue-type")
@click.option("-P", "--pid", type=int)
@click.option("-m", "--minimal", is_flag=True)
# Every plugin that there is, is always on, whether or not the broker runs.
@click.option("--offline", "--online", "-e", "-E", is_flag=True, expose_value=False)
def tool(words: tuple[str, ...], timeout: float, node: str | None, **options: Any) -> None:
    """Run one of RabbitMQ's commands on the Leveret in this container."""
    commands = TOOLS[str(click.get_current_context().info_name)]
    name, *arguments = words or ("help",)
    if name == "help":
        click.echo("\n".join(sorted(commands)))
        return
    if name not in commands:
        raise Failure(f"Leveret does not have the command '{name}'; try 'help'", USAGE_ERROR)
    places = Places(os.environ)
    context = Tool(Api(places.control_dirs(places.data_dir()), timeout), timeout, **options)
    signature = inspect.signature(commands[name])
    try:
        signature.bind(context, *arguments)
    except TypeError:
        wanted = " ".join(list(signature.parameters)[1:]).upper()
        raise Failure(f"usage: {name} {wanted}", USAGE_ERROR) from None
    try:
        if node and node.partition("@")[0] != places.node_name().partition("@")[0]:
            raise Failure(f"only the local node can be reached, not {node}", 69)
        commands[name](context, *arguments)
    except ApiRefusal as error:
        raise Failure(error.message, 69 if error.status == 503 else 70) from None


if __name__ == "__main__":
    if sys.argv[1] != "rabbitmq-server":
        run(tool, sys.argv[1], sys.argv[2:])
    else:
        run(lifecycle.detach if "-detached" in sys.argv else serve, sys.argv[1], sys.argv[2:])
