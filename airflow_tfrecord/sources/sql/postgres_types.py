"""
How each of PostgreSQL's types is fetched.

Left to itself, the driver gives a type that it does not know as its wire bytes, flattens an array of several
dimensions, and turns infinity into some day long ago. So the server converts first, and says what is odd.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_tfrecord.schema.invalid import BadRecord, invalid_reason
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.schema.values import Room, to_array
from airflow_tfrecord.sources.rows import Rows

_MOMENTS = {"date", "timestamp without time zone", "timestamp with time zone"}
_NATIVE = {
    *("boolean", "smallint", "integer", "bigint", "real", "double precision", "text", "bytea"),
    *("time without time zone", *_MOMENTS),
}
_DECIMALS = ("numeric", "money")
# As in a CSV file, whole numbers then become integers, and none loses a digit unnoticed.
_AS_CELLS = Spelling("cells", null_words=False, decimal=".")


@dataclass(frozen=True)
class Column:
    """A column of a query's result, and its type as the server names it."""

    name: str
    type: str

    @property
    def quoted(self) -> str:
        return 'q."{}"'.format(self.name.replace('"', '""'))

    @property
    def item_type(self) -> str:
        return self.type.removesuffix("[]")

    @property
    def is_array(self) -> bool:
        return self.type.endswith("[]")

    @property
    def value(self) -> str:
        """What is selected for it. Any type that Arrow has no equal of comes as its text."""
        if self.type == "interval":
            return f"(extract(epoch FROM {self.quoted}) * 1000000)::bigint"
        brackets = "[]" * self.is_array
        number = f"{self.quoted}::numeric{brackets}" if self.item_type in _DECIMALS else self.quoted
        return self.quoted if self.item_type in _NATIVE else f"{number}::text{brackets}"

    @property
    def oddity(self) -> str | None:
        """What is selected to learn that a value is infinite, or the bounds of an array's dimensions."""
        cases = []
        if self.item_type in _MOMENTS:
            infinite = (
                f"{self.quoted} && '{{infinity,-infinity}}'"
                if self.is_array
                else f"NOT isfinite({self.quoted})"
            )
            cases.append(f"WHEN {infinite} THEN 'infinite'")
        if self.is_array:
            cases.append(f"WHEN array_ndims({self.quoted}) > 1 THEN array_dims({self.quoted})")
        return f"CASE {' '.join(cases)} END" if cases else None


def select_list(columns: Sequence[Column]) -> str:
    """Return what to select: the value of each column, and then the oddity of each that can have one."""
    return ", ".join([*(column.value for column in columns), *filter(None, (c.oddity for c in columns))])


def rows_of(batch: pa.RecordBatch, columns: Sequence[Column], first: int) -> Iterator[Rows | BadRecord]:
    """Make rows of a batch of what ``select_list`` selects."""
    oddities, bad = iter(batch.columns[len(columns) :]), dict[int, str]()
    fields, values = [], []
    for column, array in zip(columns, batch.columns, strict=False):
        if column.oddity and (odd := next(oddities)).null_count < len(odd):
            found = odd.to_pylist()
            problem = "is infinite. Replace that in the query, as with NULLIF"
            bad |= {
                i: invalid_reason(None, column.name, problem)
                for i, each in enumerate(found)
                if each == "infinite"
            }
            array = _nested(array, found) if any(each and each != "infinite" for each in found) else array
        if column.type == "interval":
            array = array.cast(pa.duration("us"))
        fields.append((_AS_CELLS if column.item_type in _DECIMALS else Spelling()).field(column.name, array))
        values.append(array)
    rows = Rows.counted_from(first, pa.record_batch(values, pa.schema(fields)))
    yield from (rows.bad_record(index, reason) for index, reason in bad.items())
    yield rows.without(bad)


def _nested(flat: pa.Array, bounds: list[str | None]) -> pa.Array:
    """Give arrays back their dimensions, which have bounds such as ``[1:2][1:3]``."""
    values = []
    for items, own in zip(flat, bounds, strict=True):
        shape = [int(high) - int(low) + 1 for low, high in re.findall(r"(-?\d+):(-?\d+)", own or "")]
        plain = None if own == "infinite" else items.as_py()
        values.append(np.array(plain, object).reshape(shape).tolist() if shape else plain)
    return to_array(values, Room())
