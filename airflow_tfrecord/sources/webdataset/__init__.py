"""WebDataset's tar shards."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext, Output
from airflow_tfrecord.sources.files import COMPRESSED, ShardSource
from airflow_tfrecord.sources.image_folder import ImageFolder
from airflow_tfrecord.sources.units import Found, Unit

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read

_MOST_SHARDS = 1_000_000


@dataclass(frozen=True, kw_only=True, repr=False)
class WebDataset(ShardSource):
    """
    Tar shards. The members that share a name are one example, with a feature for each suffix.

    :param path: A file, a folder, a glob, a list of those, or braces as in ``train-{000..127}.tar``.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    yields_objects: ClassVar[bool] = True
    file_pattern: ClassVar[str] = rf"\.(tar|tgz){COMPRESSED}"

    def find(self, hidden: Callable[[str], bool], output: Output | None) -> Found:
        import bracex

        try:
            paths = [bracex.expand(str(path), keep_escapes=True, limit=_MOST_SHARDS) for path in self._paths]
        except bracex.ExpansionLimitException:
            raise InvalidSpecError(f"The braces in a path stand for over {_MOST_SHARDS:,} shards.") from None
        if all(each == [str(path)] for each, path in zip(paths, self._paths, strict=True)):
            return super().find(hidden, output)
        return ShardSource.find(replace(self, path=[path for each in paths for path in each]), hidden, output)

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_hidden
        from airflow_tfrecord.sources.webdataset.samples import names_restart

        root, files, notes = self.find(is_hidden, context.output)
        units = [Unit(file.name, file.size, root, (file,)) for file in files]
        if names_restart(root, units):
            note = "Shards give different samples one name, so each key starts with the name of its shard."
            return Listing(
                [msgspec.structs.replace(unit, detail=f"{unit.name}/") for unit in units], [*notes, note]
            )
        return Listing(units, notes)

    def _fits(self, start: bytes, model: bytes) -> bool:
        return start[257:262] == b"ustar"

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        from airflow_tfrecord.sources.webdataset.samples import read_samples

        return read_samples(unit, encoders)

    def _images_among(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if ImageFolder.is_named_like(f".{name.removesuffix('.gz')}")]
