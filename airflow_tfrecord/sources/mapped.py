"""A table's rows after the user's ``map_batches``."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from airflow_tfrecord.schema.conform import converted
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.base import Encoders, Reader
from airflow_tfrecord.sources.rows import Rows, numbered
from airflow_tfrecord.sources.spool import read_scanned
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.storage.location import Location

_ARROW_TYPES = {"text": pa.large_string(), "timestamp": pa.timestamp("us")}


@dataclass(frozen=True, kw_only=True, repr=False)
class Mapped(Reader):
    """
    Passes a scanned source through its function.

    The function should see numbers and dates where a file spells them, and the same type in every batch.
    ``columns`` has those, from all of the source's data.
    """

    reader: Reader | None
    function: Callable[[Any], Any]
    spool: Location
    columns: Mapping[str, Leaf]

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        batches = map(self._typed, read_scanned(self.reader, unit, self.spool))
        return numbered(map(self.function, batches), "map_batches")

    def _typed(self, rows: Rows) -> pa.RecordBatch:
        fields = {field.name: field for field in rows.batch.schema}
        columns = dict(zip(fields, rows.batch.columns, strict=True))
        for name, leaf in self.columns.items():
            field = fields.get(name) or pa.field(name, pa.null())
            spelling = Spelling.of(field)
            if spelling.origin != "typed" or pa.types.is_null(field.type):
                values = converted(columns.get(name, pa.nulls(len(rows))), leaf, spelling)
                columns[name] = values.cast(_ARROW_TYPES.get(leaf.type, values.type))
                fields[name] = pa.field(name, columns[name].type)
        schema = pa.schema(fields.values(), rows.batch.schema.metadata)
        return pa.RecordBatch.from_arrays(list(columns.values()), schema=schema) if columns else rows.batch
