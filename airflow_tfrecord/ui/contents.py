"""A version's schema and statistics, as far as they can be read."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from airflow_tfrecord.catalog.manifest import Manifest, read_manifest
from airflow_tfrecord.catalog.outline import statistics_of
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError, DatasetError, MissingInputError
from airflow_tfrecord.schema.layout import Node
from airflow_tfrecord.statistics.compare import feature_types
from airflow_tfrecord.statistics.model import SplitStatistics
from airflow_tfrecord.ui.inventory import MOST_TRIED, Entry, Inventory

FEATURES_ON_A_PAGE = 60


@dataclass
class Contents:
    """An opened version. It has no ``layout`` if loading its features would import code."""

    entry: Entry
    version: Version | None
    manifest: Manifest | None
    layout: Node | None = None
    statistics: dict[str, SplitStatistics] = field(default_factory=dict)
    private: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, inventory: Inventory, slug: str) -> "Contents":
        entry, found = inventory.examine(slug)
        if entry.state == "missing" and not entry.aliases:
            raise MissingInputError(f"{inventory.dataset.title} has no version {slug}.")
        contents = cls(entry, found.version, found.manifest, private=_private(inventory, found.manifest))
        if version := found.version:
            try:
                contents.statistics = {
                    n: s.hiding(contents.private) for n, s in statistics_of(version).items()
                }
            except DatasetError as error:
                contents.note(error)
            try:
                contents.layout = version.layout if version.has_stock_features else None
            except DatasetError as error:
                contents.note(error)
        return contents

    @property
    def examples(self) -> dict[str, int]:
        return {s.name: sum(s.shard_lengths) for s in self.version.info.splits} if self.version else {}

    def types(self, split: str) -> dict[str, str]:
        if self.layout:
            return feature_types(self.layout)
        found = self.statistics.get(split)
        return {name: feature.type for name, feature in found.features.items()} if found else {}

    def dropped(self, split: str) -> int:
        """Return how many rows the statistics count that are not stored, as those of release 0.1.0 do."""
        return (
            self.statistics[split].examples - self.examples.get(split, 0) if split in self.statistics else 0
        )

    def note(self, error: DatasetError) -> None:
        self.entry = replace(self.entry, reasons=[*self.entry.reasons, str(error)])
        if self.entry.state == "published":
            is_damaged = isinstance(error, CorruptDatasetError)
            self.entry = replace(self.entry, state="damaged" if is_damaged else "unreadable")


def _private(inventory: Inventory, manifest: Manifest | None) -> list[str]:
    """What the latest version has as private is not shown of the earlier ones either."""
    dataset, latest = inventory.dataset, None
    for name in inventory.versions[:MOST_TRIED]:
        with suppress(DatasetError):
            if latest := read_manifest(dataset.all_inside(dataset.folder / name)):
                break
    return sorted({column for each in (manifest, latest) if each for column in each.private})
