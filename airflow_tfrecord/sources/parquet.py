"""Parquet files."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.base import BATCH_BYTES, BATCH_ROWS, UNIT_BYTES, UNIT_ROWS, Unit
from airflow_tfrecord.sources.files import TableSource, check_distinct

if TYPE_CHECKING:
    from airflow_tfrecord.schema.profile import Profile
    from airflow_tfrecord.sources.rows import Rows

# To reach its part of a row group, a worker decodes all that comes before, so there must be few parts.
_MOST_PARTS_OF_A_GROUP = 16
_LARGEST_UNIT_BYTES = 256 << 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Parquet(TableSource):
    """Parquet files, with nested types and partition folders. See ``TableSource`` for the arguments."""

    rereadable: ClassVar[bool] = True
    file_pattern: ClassVar[str] = r"\.(parquet|parq|pq)(\.\w+)?$"

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        with _open(whole) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        units: list[Unit] = []
        start = pending_bytes = 0
        for group, stop in zip(groups, accumulate(group.num_rows for group in groups), strict=True):
            pending_bytes += group.total_byte_size
            load = max((stop - start) / UNIT_ROWS, pending_bytes / UNIT_BYTES)
            if stop > start and (load >= 0.5 or group is groups[-1]):
                enough = max(
                    (stop - start) / (2 * UNIT_ROWS), pending_bytes / _LARGEST_UNIT_BYTES, 4 / len(groups)
                )
                # Small units are dealt out last, and let the workers finish together.
                wanted = math.ceil(min(load, enough)) * (2 if is_large and group is groups[-1] else 1)
                parts = min(_MOST_PARTS_OF_A_GROUP, stop - start, wanted)
                edges = [start + (stop - start) * part // parts for part in range(parts + 1)]
                # Dictionaries make a file far smaller than its rows, so count those as well.
                size = max(pending_bytes, (stop - start) * group.num_columns * 8) // parts
                units += [replace(whole, start=a, stop=b, size=size) for a, b in pairwise(edges)]
                start, pending_bytes = stop, 0
        return units

    def read_file(self, unit: Unit) -> Iterator[Rows]:
        with _open(unit) as file:
            names = [name for name in file.schema_arrow.names if self.wants(name)]
            # The user's function gets the types that the file declares.
            yield from _read(file, unit, names, keeps_coded=self.map_batches is None)

    def skim(self, unit: Unit, declared: Mapping[str, str]) -> tuple[Profile, int]:
        import pyarrow as pa

        from airflow_tfrecord.schema.profile import Profile, profile_batch
        from airflow_tfrecord.schema.spelling import Spelling
        from airflow_tfrecord.sources.rows import Rows

        assert unit.stop is not None
        with _open(unit) as file:
            # What is declared as something else has to be looked at.
            stand_ins = {
                name: values
                for name, values in _stand_ins(file, unit).items()
                if name not in declared or (declared[name] == "text" and "float" not in str(values.type))
            }
            names = [name for name in file.schema_arrow.names if self.wants(name) and name not in stand_ins]
            profile = Profile()
            for rows in _read(file, unit, names) if names else ():
                profile.add(profile_batch(rows.batch, unit.path, declared))
        # Columns that were read are there only to keep a folder of the same name from standing for them.
        stand_ins |= {name: pa.nulls(3) for name in names}
        batch = self.finish(Rows.of_columns(stand_ins, Spelling(), range(3)), unit).batch
        fields = profile_batch(batch, unit.path, declared).fields or {}
        return Profile(fields=fields | (profile.fields or {})), unit.stop - unit.start


@contextmanager
def _open(unit: Unit, **options: Any) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from airflow_tfrecord.records.signatures import SIGNATURE_BYTES, described
    from airflow_tfrecord.sources.opening import open_file

    try:
        file = pq.ParquetFile(
            open_file(unit),
            buffer_size=1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            **options,
        )
        check_distinct(file.schema_arrow.names, unit)
        yield file
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        what = described(open_file(unit).read(SIGNATURE_BYTES))
        reason = str(error).strip() if what in (None, described(b"PAR1")) else f"it is {what}."
        raise BadInputError(f"{unit.path} cannot be read as Parquet: {reason}") from None


def _groups(file: Any, unit: Unit) -> Iterator[tuple[int, Any, int]]:
    """Yield the index, metadata and first row of each row group that the unit touches."""
    assert unit.stop is not None
    first = 0
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        if first < unit.stop and first + group.num_rows > unit.start:
            yield index, group, first
        first += group.num_rows


def _read(file: Any, unit: Unit, names: list[str], *, keeps_coded: bool = True) -> Iterator[Rows]:
    from airflow_tfrecord.sources.rows import Rows

    assert unit.stop is not None
    indexes, groups, firsts = zip(*_groups(file, unit), strict=True)
    row_bytes = max(_decoded_bytes(group) // max(1, group.num_rows) for group in groups)
    batch_rows = max(1, min(BATCH_ROWS, BATCH_BYTES // max(1, row_bytes)))
    position, schema = firsts[0], file.schema_arrow
    int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
    with _open(unit, metadata=file.metadata, read_dictionary=_coded_columns(file, groups)) as coded:
        for batch in coded.iter_batches(batch_rows, indexes, names, use_threads=False):
            start, stop = max(position, unit.start), min(position + batch.num_rows, unit.stop)
            for part in _bounded(batch.slice(start - position, stop - start)) if start < stop else ():
                yield Rows.counted_from(start - unit.start, _as_declared(part, schema, int96, keeps_coded))
                start += part.num_rows
            position += batch.num_rows
            if position >= unit.stop:
                return


def _coded_columns(file: Any, groups: Sequence[Any]) -> list[str]:
    """Name the columns that are a small dictionary. Decoded, a batch of them could have any size."""
    flat = set(file.schema_arrow.names)
    return [
        column.path
        for index, column in enumerate(file.schema)
        if column.physical_type == "BYTE_ARRAY"
        and column.path in flat
        and all(
            chunk.has_dictionary_page and chunk.total_uncompressed_size < BATCH_BYTES + 3 * chunk.num_values
            for chunk in (group.column(index) for group in groups)
        )
    ]


def _bounded(batch: Any) -> Iterator[Any]:
    """Cut a batch into parts that stay small when their dictionaries are decoded."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    from airflow_tfrecord.records.binary import cuts_every, offsets_for
    from airflow_tfrecord.schema.arrays import is_bytes, is_text

    words = [
        (pc.binary_length(column.dictionary), column.indices)
        for column in batch.columns
        if pa.types.is_dictionary(column.type) and (is_text(kind := column.type.value_type) or is_bytes(kind))
    ]
    if batch.num_rows * sum(pc.max(lengths).as_py() or 0 for lengths, _ in words) < BATCH_BYTES:
        return iter([batch])
    sizes = np.zeros(batch.num_rows, np.int64)
    for lengths, indexes in words:
        sizes += lengths.take(indexes).fill_null(0).to_numpy()
    edges = [0, *cuts_every(BATCH_BYTES, offsets_for(sizes)).tolist(), batch.num_rows]
    return (batch.slice(start, stop - start) for start, stop in pairwise(edges))


def _as_declared(batch: Any, schema: Any, int96: set[str], keeps_coded: bool) -> Any:
    """Give each column the type that its file declares, as far as Arrow's kernels take that."""
    import pyarrow as pa

    from airflow_tfrecord.records.coded import is_worth_keeping
    from airflow_tfrecord.schema.arrays import plain

    def as_declared(name: str, column: Any) -> Any:
        declared = schema.field(name).type
        if name in int96:
            return _unwrapped(column)
        if keeps_coded and declared in (pa.string(), pa.large_string()) and is_worth_keeping(column):
            return column
        if declared in (pa.string_view(), pa.binary_view()):
            return plain(plain(column).cast(declared))
        return column if column.type == declared else plain(column).cast(declared)

    columns = list(map(as_declared, batch.schema.names, batch.columns))
    fields = [field.with_type(column.type) for field, column in zip(batch.schema, columns, strict=True)]
    return (
        pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))
        if columns
        else batch
    )


def _unwrapped(moments: Any) -> Any:
    """Mend the INT96 moments for which Spark wrote a negative day and time, and Arrow read both unsigned."""
    import pyarrow as pa
    import pyarrow.compute as pc

    day = 86_400 * 10**6
    error = (2**32 * day + 2**64 // 1000 + 2**63) % 2**64 - 2**63
    micros = moments.view(pa.int64())
    before_julian_day_0 = pc.less(micros, -2_440_588 * day)
    return pc.if_else(before_julian_day_0, pc.subtract(micros, error), micros).view(moments.type)


def _decoded_bytes(group: Any) -> int:
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, column.num_values * 8) for column in columns)


def _stand_ins(file: Any, unit: Unit) -> dict[str, Any]:
    """For each column whose footer says all that matters, make three values that say the same."""
    import pyarrow as pa

    from airflow_tfrecord.schema.arrays import is_list

    least: Any
    most: Any
    groups = [group for _, group, _ in _groups(file, unit)]
    paths = {file.schema.column(index).path: index for index in range(len(file.schema))}
    stand_ins = {}
    for field in file.schema_arrow:
        is_floats = is_list(field.type) and field.type.value_type == pa.float32()
        path = f"{field.name}.list.element" if is_floats else field.name
        found = [group.column(paths[path]).statistics for group in groups if path in paths]
        if not found or not all(statistics and statistics.has_null_count for statistics in found):
            continue
        has_nulls = any(statistics.null_count for statistics in found)
        # NaN is neither a least value nor a null, so this also tells a column of nothing else.
        has_bounds = any(statistics.has_min_max for statistics in found)
        if not any(statistics.num_values for statistics in found):
            continue
        if field.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            least = most = "..."
        elif field.type == pa.float32() and has_bounds:
            least = most = 0.0
        elif is_floats and has_bounds and not has_nulls:
            least = most = [0.0] * getattr(field.type, "list_size", 1)
        elif pa.types.is_signed_integer(field.type) and all(statistics.has_min_max for statistics in found):
            least, most = min(s.min for s in found), max(s.max for s in found)
        else:
            continue
        stand_ins[field.name] = pa.array([least, most, None if has_nulls else most], field.type)
    return stand_ins
