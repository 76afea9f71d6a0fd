"""WebDataset's tar shards."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext, Output
from airflow_tfrecord.sources.files import COMPRESSED, ShardSource
from airflow_tfrecord.sources.image_folder import ImageFolder
from airflow_tfrecord.sources.units import Found, Unit

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read

_RANGE = re.compile(r"\{(\d{1,7})\.\.(\d{1,7})\}")


@dataclass(frozen=True, kw_only=True, repr=False)
class WebDataset(ShardSource):
    """
    Tar shards. The members that share a name are one example, with a feature for each suffix.

    :param path: A file, a folder, a glob, a range such as ``train-{000..127}.tar``, or a list of those.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    yields_objects: ClassVar[bool] = True
    file_pattern: ClassVar[str] = rf"\.(tar|tgz){COMPRESSED}"

    def find(self, hidden: Callable[[str], bool], output: Output | None) -> Found:
        ranges = [_RANGE.search(str(path)) for path in self._paths]
        if not any(ranges):
            return super().find(hidden, output)
        paths = [
            each
            for path, found in zip(self._paths, ranges, strict=True)
            for each in _spelled_out(found) or [path]
        ]
        return replace(self, path=paths).find(hidden, output)

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_hidden

        root, files, notes = self.find(is_hidden, context.output)
        return Listing([Unit(file.name, file.size, root, (file,)) for file in files], notes)

    def _fits(self, start: bytes, model: bytes) -> bool:
        return start[257:262] == b"ustar"

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        from airflow_tfrecord.sources.webdataset.samples import read_samples

        return read_samples(unit, encoders)

    def _images_among(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if ImageFolder.is_named_like(f".{name}")]


def _spelled_out(found: re.Match[str] | None) -> list[str]:
    if found is None:
        return []
    before, after = found.string[: found.start()], found.string[found.end() :]
    first, last = sorted(map(int, found.groups()))
    return [f"{before}{number:0{len(found[1])}}{after}" for number in range(first, last + 1)]
