"""A published version as the input of another."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.layout import FLOATS, Group, Node, leaves
from airflow_tfrecord.sources.base import Listing, ListingContext, Source
from airflow_tfrecord.sources.tfds.splits import chosen_splits
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.spec.arguments import COLUMNS, PATH, TEXT, require
from airflow_tfrecord.storage.location import Location


@dataclass(frozen=True, repr=False)
class Dataset(Source):
    """
    A version that this package or TFDS has published, with its features.

    :param path: The version's folder.
    :param split: One of its splits, several as ``"a+b"``, or ``"all"``. By default the one being built.
    :param key: The feature or features that identify an example. By default its shard and its number do.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    split: str | None = None
    key: str | Sequence[str] | None = None
    conn_id: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("path", "split", "key", "conn_id")
    _has_header: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, path=PATH, split=TEXT, key=COLUMNS, conn_id=TEXT)

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.catalog.version import Version
        from airflow_tfrecord.sources.tfds.shards import ShardReader

        folder = Location.parse(self.path, self.conn_id)
        if context.output and context.output.version_dir.url == folder.url:
            raise InvalidSpecError(f"{folder} cannot be built from itself. Give the new one another version.")
        version = Version.open(folder)
        if not version.has_features or not isinstance(version.layout, Group):
            raise InvalidSpecError(f"{folder} has no named features. Read its records with sources.TFRecord.")
        offered = [split.name for split in version.info.splits]
        names, units = chosen_splits(self.split, offered, context, str(folder)), []
        for split in map(version.split, names):
            for name, count in zip(version.shard_names(split), split.shard_lengths, strict=True):
                file = version.file(name)
                pinned = (InputFile(name, file.size, file.identity),)
                units.append(Unit(name, file.size, folder, pinned, detail=count))
        # That release made numbers with gaps optional unasked. They are stored as those of any other input.
        is_old = version.manifest is not None and version.manifest.release == "0.1.0"
        features = {
            name: feature
            for name, feature in version.features.items()
            if not (is_old and _is_optional_number(version.layout.fields[name]))
        }
        return Listing(
            units,
            reader=ShardReader(version.layout, version.info.file_format, version.compression),
            features=features,
            encoded=list(version.layout.fields),
            private=version.manifest.private if version.manifest else [],
            snapshot={"name": version.info.name, "version": version.info.version, "splits": names},
        )


def _is_optional_number(node: Node) -> bool:
    """Tell whether it is one, or a struct of plain values with one among them."""
    found = [leaf for _, leaf, _ in leaves(node)]
    is_plain = not any(leaf.type in ("label", "image") or leaf.shape for leaf in found)
    return is_plain and any(
        leaf.optional and (leaf.is_integer or leaf.type in ("bool", *FLOATS)) for leaf in found
    )
