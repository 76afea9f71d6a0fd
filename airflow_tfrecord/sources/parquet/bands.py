"""
Reading many columns of a Parquet file, a band of them at a time.

Arrow holds a page, a dictionary and a buffer for each column that it reads. Where those would not fit into a
worker, each band goes to a temporary file, and the batches are put together from these.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from airflow_tfrecord.storage.scratch import scratch_folder

_MOST_HELD_BYTES = 384 << 20
# Writers end a page and a dictionary at 1 MB, which is also the size of the buffer.
_COLUMN_BYTES = 3 << 20
_BAND_COLUMNS = 64


def column_batches(
    file: Any, indexes: Sequence[int], names: list[str], rows: int, wanted: range
) -> Iterator[pa.RecordBatch]:
    """Do as ``iter_batches``, up to the last ``wanted`` row. Batches before the first may have no columns."""
    if not _needs_bands(file, indexes, names):
        yield from file.iter_batches(rows, indexes, names, use_threads=False)
        return
    skipped = max(0, wanted.start) // rows
    yield from [pa.record_batch({"": pa.nulls(rows)}).select([])] * skipped
    with scratch_folder() as folder, ExitStack() as files:
        bands = []
        for first in range(0, len(names), _BAND_COLUMNS):
            batches = file.iter_batches(
                rows, indexes, names[first : first + _BAND_COLUMNS], use_threads=False
            )
            # It has no name, so a worker that is killed does not leave it behind.
            kept = files.enter_context(tempfile.TemporaryFile(dir=folder))
            bands.append(_through(kept, _between(batches, skipped * rows, wanted.stop)))
        yield from _side_by_side(bands)


def _needs_bands(file: Any, indexes: Sequence[int], names: list[str]) -> bool:
    if len(names) <= _BAND_COLUMNS or len(file.schema) * _COLUMN_BYTES <= _MOST_HELD_BYTES:
        return False
    chosen = set(names)
    places = [
        place
        for place, column in enumerate(file.schema)
        if column.path in chosen or column.path.partition(".")[0] in chosen
    ]

    def held(chunk: Any) -> int:
        return min(_COLUMN_BYTES, 2 * chunk.total_uncompressed_size + chunk.total_compressed_size)

    groups = map(file.metadata.row_group, indexes)
    return any(sum(held(group.column(place)) for place in places) > _MOST_HELD_BYTES for group in groups)


def _between(batches: Iterator[pa.RecordBatch], start: int, stop: int) -> Iterator[pa.RecordBatch]:
    position = 0
    for batch in batches:
        if position >= start:
            yield batch
        if (position := position + len(batch)) >= stop:
            return


def _through(file: IO[bytes], batches: Iterator[pa.RecordBatch]) -> pa.RecordBatchReader:
    first = next(batches)
    with pa.ipc.new_stream(file, first.schema) as stream:
        for batch in chain([first], batches):
            stream.write_batch(batch)
    file.seek(0)
    return pa.ipc.open_stream(file)


def _side_by_side(bands: Sequence[pa.RecordBatchReader]) -> Iterator[pa.RecordBatch]:
    """Join the bands' batches. Like Arrow, end one wherever the dictionary of any column changes."""
    schema = pa.schema([field for band in bands for field in band.schema], bands[0].schema.metadata)
    parts: list[Any] = [next(band, None) for band in bands]
    while all(part is not None for part in parts):
        count = min(map(len, parts))
        columns = [column for part in parts for column in part[:count].columns]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)
        parts = [
            part[count:] if len(part) > count else next(band, None)
            for part, band in zip(parts, bands, strict=True)
        ]
