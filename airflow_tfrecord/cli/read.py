"""The commands that read the records of a version."""

from __future__ import annotations

import json
import sys
from itertools import islice
from typing import TYPE_CHECKING

import click

from airflow_tfrecord.cli.terminal import printable

if TYPE_CHECKING:
    from airflow_tfrecord.catalog.version import Version


def open_version(path: str) -> Version:
    """Open the version or the export in a folder."""
    from airflow_tfrecord.catalog.version import Version
    from airflow_tfrecord.storage.location import Location

    return Version.open(Location.parse(path))


version_argument = click.argument(
    "version", metavar="VERSION_DIR", callback=lambda _, __, path: open_version(path)
)


@click.command()
@version_argument
@click.option("--split", metavar="NAME", help="By default train, or else the first split.")
@click.option("-n", "count", type=click.IntRange(min=0), default=10, show_default=True, help="How many.")
@click.option("--all", "show_all", is_flag=True, help="Print every example of the split.")
def head(version: Version, split: str | None, count: int, show_all: bool) -> None:
    """Print examples as JSON Lines, in stored order."""
    from airflow_tfrecord.catalog.examples import read_examples

    name = "+".join(each.name for each in version.splits(split or version.shown_split))
    if not split and name != "train" and version.info.splits[1:]:
        click.echo(f'These are of the split "{name}". Choose another with --split.', err=True)
    for example in islice(read_examples(version, name), None if show_all else count):
        line = json.dumps(example, ensure_ascii=False)
        sys.stdout.buffer.write(f"{line if line.isprintable() else json.dumps(example)}\n".encode())
    sys.stdout.buffer.flush()


@click.command()
@version_argument
def verify(version: Version) -> None:
    """Read every record, check it against its checksums, and name what is wrong."""
    from airflow_tfrecord.catalog.verify import find_problems
    from airflow_tfrecord.engine.progress import Progress
    from airflow_tfrecord.engine.reporting import Advanced

    lengths = [length for split in version.info.splits for length in split.shard_lengths]
    progress = Progress("Verifying", sum(lengths), 1)
    problems = list(find_problems(version, lambda count: progress.advance(Advanced(count))))
    progress.close(succeeded=False)
    if problems:
        raise click.ClickException(printable("\n".join(problems)))
    click.echo(f"OK: {sum(lengths):,} examples in {len(lengths):,} shard{'s' * (len(lengths) != 1)}.")
