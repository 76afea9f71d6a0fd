"""Avro's object container files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.sources.extras import require_extra
from airflow_tfrecord.sources.files import TableSource, byte_ranges
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read


@dataclass(frozen=True, kw_only=True, repr=False)
class Avro(TableSource):
    """Avro files, with nested and logical types. See ``TableSource`` for the arguments."""

    file_pattern: ClassVar[str] = r"\.avro$"
    _has_header: ClassVar[bool] = True
    _read_to_divide: ClassVar[float] = 1

    def check_files(self, root: Location, files: list[InputFile]) -> None:
        from airflow_tfrecord.sources.lakehouse.guard import check_not_stale

        check_not_stale(root, files)
        require_extra("avro", "fastavro", "Reading Avro")

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        from airflow_tfrecord.sources.containers.avro_reading import block_starts

        return byte_ranges(whole, block_starts(whole)) if is_large else [whole]

    def read_file(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.sources.containers.avro_reading import read_rows

        return read_rows(unit, self.wants)
