"""A folder of images for each class."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.sources.base import Encoders, Listing, Purpose
from airflow_tfrecord.sources.files import FileSource
from airflow_tfrecord.sources.files.window import Window
from airflow_tfrecord.sources.sizes import BATCH_BYTES, UNIT_BYTES
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.schema.inference.profile import Profile
    from airflow_tfrecord.sources.rows import Rows

# Opening and checking a file takes about as long as handling this many bytes of it.
_FILE_OVERHEAD_BYTES = 16 << 10


@dataclass(frozen=True, kw_only=True, repr=False)
class ImageFolder(FileSource):
    """
    Images in ``path/CLASS/``, at any depth, as the features ``image``, ``label`` and ``filename``.

    :param path: The folder that holds the class folders, a glob that starts there, or a list of those.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    key: ClassVar[str] = "filename"
    rereadable: ClassVar[bool] = True
    default_features: ClassVar[Mapping[str, str]] = {"image": "image", "label": "label"}
    file_pattern: ClassVar[str] = r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|ppm|pgm)$"

    def listing(self, purpose: Purpose = Purpose()) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_litter

        if isinstance(self.path, Window):
            raise InvalidSpecError("An image folder cannot be a Window. List the images in a table instead.")
        listings = [self._listing_of(*found) for found in self.find_each(is_litter, purpose.output)]
        return Listing(
            [u for each in listings for u in each.units], [n for each in listings for n in each.notes]
        )

    def _listing_of(self, root: Location, files: list[InputFile], notes: list[str]) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_split_name, named_for_splits

        for file in files:
            if "/" not in file.name:
                raise BadInputError(
                    f"{root / file.name} is in no class folder. The path must hold a folder for each class."
                )
            if file.size > MAX_RECORD_BYTES:
                raise BadInputError(
                    f"{root / file.name} is larger than the limit of {MAX_RECORD_BYTES:,} bytes."
                )
        classes = sorted({file.name.partition("/")[0] for file in files})
        if all(map(is_split_name, classes)) and any(file.name.count("/") > 1 for file in files):
            splits = ", ".join(f'"{name}": sources.ImageFolder("{root / name}")' for name in classes)
            raise BadInputError(
                f"{root} has a folder for each split, which would be taken for the classes. "
                f"Give each split its own folder: splits={{{splits}}}"
            )
        if both := named_for_splits(classes):
            notes.append(
                f"{both} are taken for classes. If they are splits, give each its own folder as path."
            )
        elif "train" in classes and all(file.name.count("/") > 1 for file in files):
            notes.append(
                '"train" is taken for a class. If it is a split, give each split its own folder as path.'
            )
        units = [
            Unit(group[0].name, sum(map(_load, group)), root, tuple(group), row_per_file=True)
            for group in _grouped(files, UNIT_BYTES)
        ]
        return Listing(units, notes)

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        root, first = unit.root, 0
        assert root is not None
        for files in _grouped(unit.files, BATCH_BYTES):
            yield _rows(
                files, root.each(lambda file: (root / file.name).read(identity=file.identity), files), first
            )
            first += len(files)

    def scan_cost(self, unit: Unit) -> int:
        return sum(len(file.name) for file in unit.files)

    def scan_metadata(self, unit: Unit, declared: Mapping[str, str]) -> tuple[Profile, int]:
        from airflow_tfrecord.schema.inference.profile import profile_batch

        rows = _rows(unit.files, [b""] * len(unit.files), 0)
        return profile_batch(rows.batch, unit.path, declared), len(rows)


def _rows(files: Sequence[InputFile], images: list[bytes], first: int) -> Rows:
    import numpy as np
    import pyarrow as pa

    from airflow_tfrecord.records import binary
    from airflow_tfrecord.sources.rows import Rows

    columns = {
        "image": binary.cut(b"".join(images), binary.offsets_for(np.array(list(map(len, images))))),
        "label": pa.array([file.name.partition("/")[0] for file in files]),
        "filename": pa.array([file.name for file in files]),
    }
    return Rows.counted_from(first, pa.record_batch(columns))


def _load(file: InputFile) -> int:
    return file.size + _FILE_OVERHEAD_BYTES


def _grouped(files: Sequence[InputFile], size: int) -> Iterator[list[InputFile]]:
    group: list[InputFile] = []
    load = 0
    for file in files:
        if group and load + _load(file) > size:
            yield group
            group, load = [], 0
        group.append(file)
        load += _load(file)
    yield group
