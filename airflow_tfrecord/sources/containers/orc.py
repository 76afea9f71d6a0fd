"""ORC files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.files import TableSource, check_distinct
from airflow_tfrecord.sources.sizes import BATCH_BYTES, BATCH_ROWS
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read

# A file does not say how large its rows are once decoded, so they are read in small steps.
_STEP_ROWS = 256
_NAME = b"ORC"


@dataclass(frozen=True, kw_only=True, repr=False)
class ORC(TableSource):
    """ORC files, with nested types and partition folders. See ``TableSource`` for the arguments."""

    file_pattern: ClassVar[str] = r"\.orc$"
    _has_header: ClassVar[bool] = True

    def check_files(self, root: Location, files: list[InputFile]) -> None:
        from airflow_tfrecord.sources.lakehouse.guard import check_not_stale

        check_not_stale(root, files)

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        # Arrow reads a chosen stripe only in one piece, which can be a gigabyte once it is decoded.
        return [whole]

    def read_file(self, unit: Unit) -> Iterator[Read]:
        import pyarrow.dataset as ds
        from pyarrow import orc

        from airflow_tfrecord.sources.files.opening import open_file, reading_as
        from airflow_tfrecord.sources.rows import Rows

        # That is what Hive writes for a bucket without rows: nothing, or only the format's name.
        if unit.files[0].size <= len(_NAME) and open_file(unit).read() in (b"", _NAME):
            return
        with reading_as("ORC", unit):
            file = ds.OrcFileFormat().make_fragment(open_file(unit))
            check_distinct(file.physical_schema.names, unit)
            if file.physical_schema.names[:3] == ["operation", "originalTransaction", "bucket"]:
                raise BadInputError(
                    f"{unit.path} is a file of a transactional Hive table, and holds changes, not rows. "
                    "Read the table with sources.SQL."
                )
            count, total = 0, orc.ORCFile(open_file(unit)).nrows
            steps = file.to_batches(
                columns=[name for name in file.physical_schema.names if self.wants(name)],
                batch_size=max(1, min(_STEP_ROWS, BATCH_BYTES * total // max(1, unit.files[0].size))),
                # With threads, Arrow decodes the whole file ahead of its caller.
                use_threads=False,
                batch_readahead=0,
            )
            for batch in _joined(steps):
                yield from Rows.counted_from(count, batch).in_parts()
                count += len(batch)


def _joined(steps: Iterator[Any]) -> Iterator[Any]:
    import pyarrow as pa

    parts, size = [], 0
    for step in steps:
        parts.append(step)
        size += step.get_total_buffer_size()
        if size >= BATCH_BYTES or len(parts) * _STEP_ROWS >= BATCH_ROWS:
            yield pa.concat_batches(parts)
            parts, size = [], 0
    if parts:
        yield pa.concat_batches(parts)
