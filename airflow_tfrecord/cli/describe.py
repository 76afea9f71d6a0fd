"""The commands that describe versions: ``inspect`` and ``diff``."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from airflow_tfrecord.cli.read import open_version, version_argument
from airflow_tfrecord.cli.terminal import print_table, printable
from airflow_tfrecord.errors import DatasetError

if TYPE_CHECKING:
    from airflow_tfrecord.catalog.manifest import Manifest
    from airflow_tfrecord.catalog.version import SplitEntry, Version
    from airflow_tfrecord.statistics.compare import Outline
    from airflow_tfrecord.statistics.model import Feature, SplitStatistics

_BLOCKS = " ▁▂▃▄▅▆▇█"
_BARS = 12
_MOST_SHARDS = 8


@click.command()
@version_argument
@click.option("--split", metavar="NAME", help="Show the shards and statistics of this split alone.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def inspect(version: Version, split: str | None, as_json: bool) -> None:
    """Show a version's splits, shards, features and statistics."""
    from rich.filesize import decimal

    from airflow_tfrecord.catalog.outline import statistics_of
    from airflow_tfrecord.statistics.compare import feature_types

    info, manifest, statistics = version.info, version.manifest, statistics_of(version)
    if as_json:
        click.echo(json.dumps(_facts(version, statistics), indent=2))
        return
    name = "/".join(filter(None, [info.name, info.config_name]))
    click.echo(printable(f"{':'.join(filter(None, [name, info.version]))}\n{info.description}".strip()))
    rows = [
        [s.name, f"{sum(s.shard_lengths):,}", f"{len(s.shard_lengths):,}", decimal(s.num_bytes)]
        for s in info.splits
    ]
    print_table("", ["Split", ">Examples", ">Shards", ">Size"], rows)
    chosen = version.splits(split or "all")
    print_table(
        "", ["Shard", ">Examples", ">Size"], [row for entry in chosen for row in _shards(version, entry)]
    )
    print_table("", ["Feature", "Type"], list(feature_types(version.layout).items()))
    for entry in chosen:
        if found := statistics.get(entry.name):
            headers = ["Feature", ">Missing", "Values", "=Histogram", "Most common"]
            print_table(
                f"Statistics of {entry.name}", headers, [_feature_row(found, name) for name in found.features]
            )
    for note in manifest.notes if manifest else ():
        click.echo(printable(note))
    if manifest and manifest.bad_records:
        click.echo(f"Bad records set aside: {manifest.bad_records:,}.")


@click.command()
@click.argument("before", metavar="VERSION_DIR")
@click.argument("after", metavar="VERSION_DIR")
@click.pass_context
def diff(context: click.Context, before: str, after: str) -> None:
    """Compare the schemas, counts and distributions. Exit with 1 if they differ, or 2 on an error."""
    from airflow_tfrecord.catalog.outline import outline_of
    from airflow_tfrecord.schema.privacy import hiding
    from airflow_tfrecord.statistics.compare import schema_changes

    try:
        versions = open_version(before), open_version(after)
        private = [name for version in versions if version.manifest for name in version.manifest.private]
        old, new = (outline_of(version, private) for version in versions)
        has_other_records = _has_other_records(*(version.manifest for version in versions))
    except DatasetError as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
        context.exit(2)
    with hiding(private):
        schema = [
            [c.feature, c.before or "-", c.after or "-"] for c in schema_changes(old.layout, new.layout)
        ]
    counts, distributions = list(_counts(old, new)), list(_distributions(old, new))
    print_table("Schema", ["Feature", "Before", "After"], schema)
    print_table("Counts", ["Split", ">Before", ">After", ">Change"], counts)
    print_table("Distributions", ["Feature", ">Drift", "", ">Missing", "Values", "=Histogram"], distributions)
    has_changed = bool(schema or counts or distributions)
    if not (old.statistics and new.statistics):
        click.echo("Distributions were not compared, as a version has no statistics.")
    if not has_changed and has_other_records:
        click.echo("The records differ, or are in another order.")
        has_changed = True
    if not has_changed:
        click.echo("No differences.")
    context.exit(int(has_changed))


def _has_other_records(old: Manifest | None, new: Manifest | None) -> bool:
    """Compare the checksums of the shards, where the same records would give the same ones."""
    if old is None or new is None:
        return False
    if any(old.settings.get(name) != new.settings.get(name) for name in ("shuffle", "file_format", "export")):
        return False
    before, after = (
        [shard.crc32c for split in each.splits.values() for shard in split.shards] for each in (old, new)
    )
    return len(before) == len(after) and before != after


def _facts(version: Version, statistics: dict[str, SplitStatistics]) -> dict[str, Any]:
    import msgspec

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
        "statistics": msgspec.to_builtins(statistics),
        "bad_records": manifest.bad_records if manifest else 0,
        "notes": manifest.notes if manifest else [],
    }


def _shards(version: Version, split: SplitEntry) -> list[list[str]]:
    from rich.filesize import decimal

    rows = [
        [name, f"{length:,}", decimal(version.files[name].size) if name in version.files else "missing"]
        for name, length in zip(version.shard_names(split), split.shard_lengths, strict=True)
    ]
    if len(rows) > _MOST_SHARDS:
        rows[_MOST_SHARDS - 2 : -1] = [[f"… {len(rows) - _MOST_SHARDS + 1:,} more", "", ""]]
    return rows


def _feature_row(split: SplitStatistics, name: str) -> list[str]:
    from airflow_tfrecord.statistics import display

    feature = split.features[name]
    common = [] if feature.numbers else display.most_common(feature, 3)
    return [name, *_values(split, name), ", ".join(f"{value} {part}" for value, part in common)]


def _values(split: SplitStatistics, name: str) -> list[str]:
    from airflow_tfrecord.statistics import display

    feature = split.features[name]
    return [display.share(split.missing_share(name)), ", ".join(display.summary(feature)), _chart(feature)]


def _chart(feature: Feature) -> str:
    from airflow_tfrecord.statistics import display

    counts = display.heights(feature, _BARS)
    return "".join(_BLOCKS[math.ceil(8 * count / max(counts))] for count in counts)


def _counts(old: Outline, new: Outline) -> Iterator[Sequence[str]]:
    for split in sorted(old.examples.keys() | new.examples.keys()):
        before, after = old.examples.get(split, 0), new.examples.get(split, 0)
        if before != after:
            yield split, f"{before:,}", f"{after:,}", f"{after / before - 1:+.1%}" if before else "new"


def _distributions(old: Outline, new: Outline) -> Iterator[Sequence[str]]:
    from airflow_tfrecord.statistics.compare import drift

    changed = [
        (
            drift(before.features[name], feature),
            f"{split}: {name}",
            _values(before, name),
            _values(after, name),
        )
        for split, after in new.statistics.items()
        if (before := old.statistics.get(split))
        for name, feature in after.features.items()
        if name in before.features and before.features[name] != feature
    ]
    for distance, name, was, is_now in sorted(changed, key=lambda row: -row[0]):
        yield name, f"{distance:.3f}", "before", *was
        yield "", "", "after", *is_now
