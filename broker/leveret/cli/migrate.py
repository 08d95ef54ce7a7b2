"""`leveret migrate`."""

from pathlib import Path

import click

from leveret.cli.output import progress_bar


@click.command()
@click.option(
    "--data-dir", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--store", required=True, envvar="LEVERET_STORE", help="postgresql://...")
def migrate(data_dir: Path, store: str) -> None:
    """Copy a stopped broker's data folder, messages included, into an unused database."""
    from leveret.config.model import require_postgres
    from leveret.core.base.errors import StartupError

    try:
        require_postgres()
        from leveret.cluster import migration

        with progress_bar("Copying") as show:
            copied = 0

            def report(size: int, total: int) -> None:
                nonlocal copied
                show(copied := copied + size, total)

            migration.migrate(data_dir, store, report)
            show(1, 1)
    except StartupError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Done. {data_dir} is no longer needed.")
