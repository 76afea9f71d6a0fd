"""ORC files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.files import TableSource, check_distinct
from airflow_tfrecord.sources.sizes import BATCH_BYTES, BATCH_ROWS
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read

_PROBE_ROWS = 16
# Arrow decodes this many batches ahead of its caller, and has no setting for that.
_BATCHES_AHEAD = 32


@dataclass(frozen=True, kw_only=True, repr=False)
class ORC(TableSource):
    """ORC files, with nested types and partition folders. See ``TableSource`` for the arguments."""

    file_pattern: ClassVar[str] = r"\.orc$"

    def check_files(self, root: Location, files: list[InputFile]) -> None:
        from airflow_tfrecord.sources.lakehouse.guard import check_not_stale

        check_not_stale(root, files)

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        # Arrow reads a chosen stripe only in one piece, which can be a gigabyte once it is decoded.
        return [whole]

    def read_file(self, unit: Unit) -> Iterator[Read]:
        import pyarrow.dataset as ds

        from airflow_tfrecord.sources.files.opening import open_file, reading_as
        from airflow_tfrecord.sources.rows import Rows

        with reading_as("ORC", unit):
            file = ds.OrcFileFormat().make_fragment(open_file(unit))
            check_distinct(file.physical_schema.names, unit)
            if file.physical_schema.names[:3] == ["operation", "originalTransaction", "bucket"]:
                raise BadInputError(
                    f"{unit.path} is a file of a transactional Hive table, and holds changes, not rows. "
                    "Read the table with sources.SQL."
                )
            options = {
                "columns": [name for name in file.physical_schema.names if self.wants(name)],
                "use_threads": False,
                "batch_readahead": 0,
            }
            probe = file.head(_PROBE_ROWS, batch_size=_PROBE_ROWS, **options)
            row_bytes = max(1, probe.nbytes // max(1, len(probe)))
            rows, count = max(1, min(BATCH_ROWS, 8 * BATCH_BYTES // _BATCHES_AHEAD // row_bytes)), 0
            for batch in file.to_batches(batch_size=rows, **options):
                yield from Rows.counted_from(count, batch).in_parts()
                count += len(batch)
