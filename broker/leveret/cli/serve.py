"""`leveret serve`."""

from pathlib import Path

import click

from leveret.config.model import Config, Endpoint
from leveret.core.errors import StartupError

PORT = click.IntRange(0, 65535)


@click.command()
@click.option("--host", help="Address to listen on.  [default: loopback]")
@click.option("--port", type=PORT, default=5672, help="AMQP port; 0 picks a free one.")
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where data is kept.  [default: ./leveret-data]",
)
@click.option("--in-memory", is_flag=True, help="Keep nothing on disk.")
def serve(host: str | None, port: int, data_dir: Path | None, in_memory: bool) -> None:
    """Run the broker until SIGTERM or Ctrl-C."""
    from leveret.server.process import run

    if in_memory and data_dir:
        raise click.UsageError("--in-memory and --data-dir exclude each other")
    config = Config(host, {"amqp": [Endpoint(port)]})
    config.data_dir = None if in_memory else data_dir or Path("leveret-data")
    try:
        run(config)
    except StartupError as error:
        raise click.ClickException(str(error)) from None
