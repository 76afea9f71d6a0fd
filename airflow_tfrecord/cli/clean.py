"""The ``clean`` command."""

from datetime import timedelta
from typing import Any

import click

from airflow_tfrecord.cli.terminal import printable
from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.names import ABANDONED_AFTER
from airflow_tfrecord.storage.location import Location


def abandoned_after_option(text: str) -> Any:
    """Return the option for how many hours a staging area may be untouched."""
    return click.option(
        "--abandoned-after",
        type=click.FloatRange(min=0, max=1e6),
        default=ABANDONED_AFTER / timedelta(hours=1),
        show_default=True,
        metavar="HOURS",
        help=text,
    )


@click.command()
@click.argument("dataset_dir")
@click.option(
    "--keep", type=click.IntRange(min=1), metavar="N", help="Keep the N highest versions. By default all."
)
@click.option("--cache-dir", metavar="DIR", help="Also remove the dataset's unused entries from this cache.")
@abandoned_after_option("Remove staging areas that nothing has written to for this long.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def clean(
    dataset_dir: str, keep: int | None, cache_dir: str | None, abandoned_after: float, dry_run: bool
) -> None:
    """Remove old versions, abandoned staging areas and unused cache entries."""
    dataset = Location.parse(dataset_dir)
    cache = DatasetCache.of(cache_dir, dataset.name, dataset)
    done = Cleaning(keep, timedelta(hours=abandoned_after), dry_run).run(dataset, cache)
    click.echo(printable("\n".join(done.lines())))
