"""`python -m leveret.cli.rabbitmq NAME ...` acts as the RabbitMQ tool NAME."""

import inspect
import os
import sys

import click

from leveret.cli.api import Api, ApiRefusal
from leveret.cli.output import run
from leveret.cli.rabbitmq import absent, lifecycle, parsing
from leveret.cli.rabbitmq.table import TOOLS
from leveret.cli.rabbitmq.tool import USAGE, Command, Failure, Tool
from leveret.cli.serve import serve
from leveret.config.places import Places


class RabbitmqTool(click.Command):
    """Its options depend on the command, so click is not given the line to parse."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return []

    def invoke(self, ctx: click.Context) -> None:
        commands, line = TOOLS[str(ctx.info_name)], ctx.args
        name = parsing.find_name(line, commands)
        if name == "help" and line[-1:] != ["help"] and "help" in line:
            line = [*line[line.index("help") + 1 :], "--help"]
            name = parsing.find_name(line, commands)
        if name == "help":
            click.echo("\n".join(sorted(commands)))
        elif name in commands:
            _call(name, commands[name], line)
        else:
            raise Failure(absent.explain(name), USAGE)


def _call(name: str, command: Command, line: list[str]) -> None:
    arguments, options, general = parsing.parse(line, command)
    if general.pop("help"):
        click.echo(parsing.usage(name, command))
        return
    node, places = general.pop("node"), Places(os.environ)
    tool = Tool(Api(places.control_dirs(places.data_dir()), general["timeout"]), **general)
    try:
        inspect.signature(command).bind(tool, *arguments)
    except TypeError:
        raise Failure(parsing.usage(name, command), USAGE) from None
    if node and node.partition("@")[0] != places.node_name().partition("@")[0]:
        raise Failure(f"only the local node can be reached, not {node}")
    try:
        command(tool, *arguments, **options)
    except ApiRefusal as error:
        raise Failure(error.message) from None
    if not tool.has_answered:
        tool.answer([], {"result": "ok"})


if __name__ == "__main__":
    if sys.argv[1] != "rabbitmq-server":
        run(RabbitmqTool(None), sys.argv[1], sys.argv[2:])
    else:
        run(lifecycle.detach if "-detached" in sys.argv else serve, sys.argv[1], sys.argv[2:])
