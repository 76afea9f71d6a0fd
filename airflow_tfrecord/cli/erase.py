"""The ``erase`` command."""

from datetime import timedelta
from typing import TextIO

import click

from airflow_tfrecord.cli.clean import abandoned_after_option
from airflow_tfrecord.cli.terminal import printable


@click.command()
@click.argument("dataset_dir")
@click.option("--column", required=True, help="The column that identifies whose rows they are.")
@click.option("--value", "values", multiple=True, help="A value whose rows are to go. Repeat for each.")
@click.option(
    "--values-from",
    type=click.File(encoding="utf-8-sig"),
    metavar="FILE",
    help="Read a value from each line, or with - from standard input. This keeps them off the command line.",
)
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the history.")
@click.option("--cache-dir", metavar="DIR", help="A cache to clear, beside those that builds have noted.")
@abandoned_after_option("Take a staging area that nothing has written to for this long for no running build.")
@click.option("--dry-run", is_flag=True, help="Only count.")
def erase(
    dataset_dir: str,
    column: str,
    values: tuple[str, ...],
    values_from: TextIO | None,
    reason: str,
    cache_dir: str | None,
    abandoned_after: float,
    dry_run: bool,
) -> None:
    """Remove the rows with some values from every version, and from all else that is stored of a dataset."""
    from airflow_tfrecord.erasing import erasure

    done = erasure.erase(
        dataset_dir,
        column=column,
        values=[*values, *filter(None, map(str.strip, values_from or ()))],
        reason=reason,
        dry_run=dry_run,
        cache_dir=cache_dir,
        abandoned_after=timedelta(hours=abandoned_after),
    )
    click.echo(printable("\n".join(done.lines())))
