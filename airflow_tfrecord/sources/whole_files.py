"""Sources that make one example of each whole file."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import xxhash

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext
from airflow_tfrecord.sources.files import FileSource
from airflow_tfrecord.sources.sizes import BATCH_BYTES, UNIT_BYTES
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.schema.inference.profile import Profile
    from airflow_tfrecord.sources.rows import Rows

# Opening and checking a file takes about as long as handling this many bytes of it.
_FILE_OVERHEAD_BYTES = 16 << 10
_JPEG = re.compile(r"(?i)\.jpe?g$")


@dataclass(frozen=True, kw_only=True, repr=False)
class WholeFiles(FileSource):
    """Each file's bytes, its ``filename`` below the root, and a feature that follows from that name."""

    key: ClassVar[str] = "filename"
    rereadable: ClassVar[bool] = True
    _content_column: ClassVar[str]

    @abstractmethod
    def _columns_of(self, names: list[str]) -> dict[str, list[str]]:
        """Return the columns that follow from the files' names."""

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        root, first = unit.root, 0
        assert root is not None
        for files in grouped(unit.files, BATCH_BYTES):
            contents = root.each(lambda file: (root / file.name).read(identity=file.identity), files)
            yield self._rows(files, contents, first)
            first += len(files)

    def scan_cost(self, unit: Unit) -> int:
        return sum(len(file.name) for file in unit.files)

    def scan_metadata(self, unit: Unit, declared: Mapping[str, str]) -> tuple[Profile, int]:
        from airflow_tfrecord.schema.inference.profile import profile_batch
        from airflow_tfrecord.schema.media.depth import HEADER_BYTES, may_be_deep

        root = unit.root
        assert root is not None

        def start_of(file: InputFile) -> bytes:
            """An image's depth decides its feature's type. A JPEG has only one."""
            if declared.get(self._content_column) != "image" or _JPEG.search(file.name):
                return b""
            start = (root / file.name).read(0, HEADER_BYTES, file.identity)
            return (root / file.name).read(identity=file.identity) if may_be_deep(start) else start

        return profile_batch(
            self._rows(unit.files, root.each(start_of, unit.files), 0).batch, unit.path, declared
        ), len(unit.files)

    def _rows(self, files: Sequence[InputFile], contents: list[bytes], first: int) -> Rows:
        import numpy as np
        import pyarrow as pa

        from airflow_tfrecord.records import binary
        from airflow_tfrecord.sources.rows import Rows

        names, offsets = [file.name for file in files], binary.offsets_for(np.array(list(map(len, contents))))
        columns = {self._content_column: binary.cut(b"".join(contents), offsets), **self._columns_of(names)}
        return Rows.counted_from(first, pa.record_batch(columns | {"filename": names}))


@dataclass(frozen=True, kw_only=True, repr=False)
class Files(WholeFiles):
    """
    Each file as the features ``content``, ``filename`` and ``folder``. The names start below the path.

    :param path: A file, a folder, a glob or a list of those, on disk or in a bucket.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    file_pattern: ClassVar[str] = ""
    _content_column: ClassVar[str] = "content"

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_litter

        root, files, notes = self.find(is_litter, context.output)
        return Listing(units_of(root, files), notes)

    def _columns_of(self, names: list[str]) -> dict[str, list[str]]:
        return {"folder": [name.rpartition("/")[0] for name in names]}


def units_of(root: Location, files: Sequence[InputFile]) -> list[Unit]:
    """Group files into units that have a row for each."""
    for file in files:
        if file.size > MAX_RECORD_BYTES:
            raise BadInputError(f"{root / file.name} is larger than the limit of {MAX_RECORD_BYTES:,} bytes.")
    return [
        Unit(group[0].name, sum(map(_load, group)), root, tuple(group), row_per_file=True)
        for group in grouped(files, UNIT_BYTES, _may_start_a_unit)
    ]


def _may_start_a_unit(file: InputFile, before: InputFile, load: int) -> bool:
    """Cut where the names say, so that a new file changes few units and the cache keeps the others."""
    draw = xxhash.xxh3_64_intdigest(file.name.encode(errors="surrogateescape")) % (UNIT_BYTES // 2)
    is_next_folder = file.name.rpartition("/")[0] != before.name.rpartition("/")[0]
    return load >= UNIT_BYTES // 4 and (is_next_folder or draw < _load(file))


def grouped(
    files: Sequence[InputFile], size: int, starts: Callable[[InputFile, InputFile, int], bool] | None = None
) -> Iterator[list[InputFile]]:
    """Cut files into groups of about as much work as ``size`` bytes, and wherever one ``starts``."""
    group: list[InputFile] = []
    load = 0
    for file in files:
        if group and (load + _load(file) > size or (starts and starts(file, group[-1], load))):
            yield group
            group, load = [], 0
        group.append(file)
        load += _load(file)
    if group:
        yield group


def _load(file: InputFile) -> int:
    return file.size + _FILE_OVERHEAD_BYTES
