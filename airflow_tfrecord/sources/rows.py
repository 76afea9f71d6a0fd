"""A batch of rows that remembers where each of them came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.arrays import can_join
from airflow_tfrecord.schema.extensions import interpreted_batches
from airflow_tfrecord.schema.invalid import BadRecord, show_key
from airflow_tfrecord.schema.sizes import ranges_within
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.sizes import BATCH_ROWS, MOST_BATCH_BYTES
from airflow_tfrecord.sources.units import Unit

# Ends the name of a column that a step has dropped, but that is needed to identify or divide the rows.
UNSTORED = " (not stored)"


@dataclass(frozen=True)
class Rows:
    """Rows, the number of each within its unit and, where they are not in a column, their keys."""

    batch: pa.RecordBatch
    numbers: NDArray[np.int64]
    keys: pa.Array | None = None

    @classmethod
    def counted_from(cls, first: int, batch: pa.RecordBatch) -> Rows:
        return cls(batch, np.arange(first, first + batch.num_rows))

    @classmethod
    def of_columns(
        cls, columns: Mapping[str, pa.Array], spelling: Spelling, numbers: Any, keys: pa.Array | None = None
    ) -> Rows:
        rows = cls(_without_columns(len(numbers)), np.asarray(numbers, np.int64), keys)
        return rows.with_columns(columns, spelling)

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        """Make one of several that ``can_join``."""
        if not parts[1:]:
            return parts[0]
        keys = None if parts[0].keys is None else pa.concat_arrays([rows.keys for rows in parts])
        return cls(
            pa.concat_batches([r.batch for r in parts]), np.concatenate([r.numbers for r in parts]), keys
        )

    def can_join(self, other: Rows) -> bool:
        key_types = {None if rows.keys is None else rows.keys.type for rows in (self, other)}
        return len(key_types) == 1 and can_join(self.batch, other.batch)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def has_place_keys(self) -> bool:
        """Whether its keys were made from the rows' places, as no others have this type."""
        return self.keys is not None and pa.types.is_string(self.keys.type)

    @property
    def stored(self) -> pa.RecordBatch:
        """Its columns, but for those that are there only to identify or divide the rows."""
        return self.batch.select([name for name in self.batch.schema.names if not name.endswith(UNSTORED)])

    def place_keys(self, unit: Unit) -> pa.Array:
        """Make keys of the rows' places."""
        numbers = pa.array(self.numbers + unit.numbering.first_row + 1).cast(pa.string())
        part = unit.numbering.part
        return pc.binary_join_element_wise(f"{part}:{unit.name}" if part else unit.name, numbers, ":")

    def with_columns(self, columns: Mapping[str, pa.Array], spelling: Spelling) -> Rows:
        """Add columns, in place of any that have their names."""
        if not columns:
            return self
        kept = [index for index, name in enumerate(self.batch.schema.names) if name not in columns]
        fields = [*map(self.batch.schema.field, kept), *(spelling.field(*item) for item in columns.items())]
        values = [*map(self.batch.column, kept), *columns.values()]
        return replace(self, batch=pa.RecordBatch.from_arrays(values, schema=pa.schema(fields)))

    def where(self, keep: NDArray[np.bool_]) -> Rows:
        if keep.all():
            return self
        keys = None if self.keys is None else self.keys.filter(keep)
        batch = self.batch.filter(keep) if self.batch.num_columns else _without_columns(int(keep.sum()))
        return Rows(batch, self.numbers[keep], keys)

    def take(self, indexes: NDArray[np.intp]) -> Rows:
        batch = self.batch.take(indexes) if self.batch.num_columns else _without_columns(len(indexes))
        return Rows(batch, self.numbers[indexes], None if self.keys is None else self.keys.take(indexes))

    def in_parts(self, row_bytes: int = 0) -> Iterator[Rows]:
        """Cut it where it would be too large once unfolded, if each row took ``row_bytes`` besides."""
        for start, stop in ranges_within(self.batch, MOST_BATCH_BYTES, row_bytes):
            yield self if stop - start == len(self) else self.between(start, stop)

    def between(self, start: int, stop: int) -> Rows:
        keys = None if self.keys is None else self.keys[start:stop]
        return Rows(self.batch[start:stop], self.numbers[start:stop], keys)

    def bad_record(self, index: int, reason: str) -> BadRecord:
        key = None if self.keys is None else show_key(self.keys[index].as_py())
        return BadRecord(int(self.numbers[index]), reason, key)

    def without(self, indexes: Iterable[int]) -> Rows:
        keep = np.ones(len(self), np.bool_)
        keep[list(indexes)] = False
        return self.where(keep)


def _without_columns(count: int) -> pa.RecordBatch:
    """Only a batch that is made of an empty struct keeps its number of rows."""
    return pa.RecordBatch.from_struct_array(pa.repeat(pa.scalar({}, pa.struct([])), count))


def numbered(tables: Iterable[Any], origin: str) -> Iterator[Rows]:
    """Number the rows of the batches or tables that the user's code gives."""
    count = 0
    for table in tables:
        for batch in interpreted_batches(as_table(table, origin), BATCH_ROWS):
            yield from Rows.counted_from(count, batch).in_parts()
            count += batch.num_rows


def as_table(given: Any, origin: str) -> pa.Table:
    """Check what the user's code gives."""
    if not isinstance(given, pa.RecordBatch | pa.Table):
        raise BadInputError(f"{origin} must give a pyarrow RecordBatch or Table, not {type(given).__name__}.")
    return pa.table(given)


class Misreading(NamedTuple):
    """A likely misreading, which stops the build unless the user has said what to make of the ``columns``."""

    columns: list[str]
    message: str


class Doubt(NamedTuple):
    """What stops the build, unless the doubt of this ``name`` is accepted."""

    name: str
    message: str


class Count(NamedTuple):
    """Something that is added up over all units. The sum takes the place of the first ``#`` in the note."""

    note: str
    amount: int


# What reading yields: rows, a row that could not be read, a doubt, or something for the build's summary.
Read = Rows | BadRecord | Misreading | Doubt | Count | str
