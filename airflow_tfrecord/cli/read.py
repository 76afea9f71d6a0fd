"""The commands that read a published version."""

from __future__ import annotations

import json
import sys
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from airflow_tfrecord.cli.terminal import printable

if TYPE_CHECKING:
    from airflow_tfrecord.catalog.version import Version


def _open(context: click.Context, argument: click.Parameter, path: str) -> Version:
    from airflow_tfrecord.catalog.version import Version
    from airflow_tfrecord.storage.location import Location

    return Version.open(Location.parse(path))


_version_argument = click.argument("version", metavar="VERSION_DIR", callback=_open)


@click.command()
@_version_argument
@click.option("--split", metavar="NAME", help="By default train, or else the first split.")
@click.option("-n", "count", type=click.IntRange(min=0), default=10, show_default=True, help="How many.")
@click.option("--all", "show_all", is_flag=True, help="Print every example of the split.")
def head(version: Version, split: str | None, count: int, show_all: bool) -> None:
    """Print examples as JSON Lines, in stored order."""
    from airflow_tfrecord.catalog.examples import read_examples

    for example in islice(read_examples(version, version.split(split).name), None if show_all else count):
        line = json.dumps(example, ensure_ascii=False)
        sys.stdout.buffer.write(f"{line if line.isprintable() else json.dumps(example)}\n".encode())
    sys.stdout.buffer.flush()


@click.command()
@_version_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def inspect(version: Version, as_json: bool) -> None:
    """Show a version's splits and features."""
    from rich.console import Console
    from rich.filesize import decimal

    facts = _facts(version)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    config = f"/{facts['config']}" if facts["config"] else ""
    click.echo(printable(f"{facts['name']}{config}:{facts['version']}\n{facts['description']}".strip()))
    splits = [
        [name, f"{split['num_examples']:,}", f"{len(split['shard_lengths']):,}", decimal(split["num_bytes"])]
        for name, split in facts["splits"].items()
    ]
    console = Console(highlight=False)
    console.print(_table(["Split", "Examples", "Shards", "Size"], splits, justify="right"))
    console.print(
        _table(["Feature", "Type"], [list(item) for item in facts["features"].items()], justify="left")
    )
    for note in facts["notes"]:
        click.echo(printable(note))
    if facts["bad_records"]:
        click.echo(f"Bad records set aside: {facts['bad_records']:,}.")


@click.command()
@_version_argument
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


def _facts(version: Version) -> dict[str, Any]:
    from airflow_tfrecord.schema.layout import Group, describe

    info, manifest, layout = version.info, version.manifest, version.layout
    features = layout.fields if isinstance(layout, Group) else {"": layout}
    return {
        "name": info.name,
        "config": info.config_name,
        "version": info.version,
        "description": info.description,
        "path": version.folder.url,
        "splits": {
            s.name: {
                "num_examples": sum(s.shard_lengths),
                "num_bytes": s.num_bytes,
                "shard_lengths": s.shard_lengths,
            }
            for s in info.splits
        },
        "features": {name: describe(node) for name, node in features.items()},
        "bad_records": manifest.bad_records if manifest else 0,
        "notes": manifest.notes if manifest else [],
    }


def _table(headers: list[str], rows: list[list[str]], *, justify: Any) -> Any:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(text, justify=justify if index else "left", overflow="fold")
        for index, text in enumerate(headers)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
