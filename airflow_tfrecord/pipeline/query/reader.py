"""Running a query on one partition of its tables, on a worker."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import duckdb
import msgspec
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.exchange import Piece, read_pieces
from airflow_tfrecord.pipeline.query.bulky import BulkyColumn
from airflow_tfrecord.pipeline.query.columns import Origin
from airflow_tfrecord.pipeline.query.tables import ORDER
from airflow_tfrecord.pipeline.workspace import Workspace, workspace
from airflow_tfrecord.records.binary import cuts_every, offsets_for
from airflow_tfrecord.schema.privacy import without_private
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.sources.base import Encoders, Reader
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.steps.database import quoted, reason_of
from airflow_tfrecord.steps.expressions import as_durations
from airflow_tfrecord.storage.location import Location

_STAGED = "airflow_tfrecord_staged"
_SMALLER_GROUPS = (
    "What one group or window holds at once, such as the items of a list, has to. Cap the groups, or select "
    "fewer columns. Where there are many groups, partition_by divides them. "
)


class Table(msgspec.Struct, frozen=True):
    """
    One table of a query.

    :param schemas: Those of its batches, as DuckDB gets them.
    :param pieces: Its rows, if every partition has them all.
    """

    schemas: list[bytes]
    pieces: list[Piece]
    is_unordered: bool


@dataclass(frozen=True)
class QueryReader(Reader):
    """
    Reads units whose detail has the pieces of each partitioned table.

    :param bulky: The columns that stay out of DuckDB, each with the columns of the result that it gives.
    """

    query: str
    parameters: Mapping[str, Any]
    tables: Mapping[str, Table]
    bulky: Mapping[Origin, list[str]]
    folder: Location
    budget: Budget

    def _describe(self) -> dict[str, Any]:
        return {"query": [self.query, encoded(self.parameters), self.tables, list(self.bulky.items())]}

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        with workspace(self.budget, "The Query", _SMALLER_GROUPS) as space, ExitStack() as files:
            bulky = {
                origin: files.enter_context(BulkyColumn.open(space.folder / f"{number}.arrow"))
                for number, origin in enumerate(self.bulky)
            }
            outputs, count = {name: bulky[origin] for origin, own in self.bulky.items() for name in own}, 0
            try:
                for name, table in self.tables.items():
                    own = {column: values for (of, column), values in bulky.items() if of == name}
                    self._load(space, name, table, unit.detail.get(name, table.pieces), own)
                space.database.execute(
                    "SET ieee_floating_point_ops = false; SET error_on_division_by_zero = false"
                )
                for batch in filter(len, space.run(self.query, self.parameters)):
                    for part in _with_values(batch, outputs):
                        yield from Rows.counted_from(count, part).in_parts()
                        count += len(part)
            except (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError) as error:
                raise BadInputError(f"The Query fails: {without_private(reason_of(error))}.") from None

    def _load(
        self, space: Workspace, name: str, table: Table, pieces: list[Piece], bulky: Mapping[str, BulkyColumn]
    ) -> None:
        def batches() -> Iterator[pa.RecordBatch]:
            for batch in read_pieces(self.folder, pieces):
                for column, values in bulky.items():
                    index = batch.schema.get_field_index(column)
                    batch = batch.set_column(index, column, values.add(batch.column(index)))
                # A batch needs some column, and the table may have none that the query uses.
                yield batch if table.is_unordered else _without_order(batch, schemas[0].names[0])

        schemas = [pa.ipc.read_schema(pa.py_buffer(schema)) for schema in table.schemas]
        space.load(_STAGED if table.is_unordered else name, schemas, batches())
        if table.is_unordered:
            space.database.execute(
                f"CREATE TABLE {quoted(name)} AS SELECT * EXCLUDE ({ORDER}) FROM {_STAGED} "
                f"ORDER BY {ORDER}, hash(*COLUMNS(*)); DROP TABLE {_STAGED}"
            )


def _without_order(batch: pa.RecordBatch, any_column: str) -> pa.RecordBatch:
    return batch.drop_columns(ORDER) if batch.num_columns > 1 else batch.rename_columns([any_column])


def _with_values(batch: pa.RecordBatch, bulky: Mapping[str, BulkyColumn]) -> Iterator[pa.RecordBatch]:
    """Put the bulky values in place of their numbers, and durations in place of intervals."""
    sizes = [values.sizes_of(batch[name]) for name, values in bulky.items()]
    cuts = cuts_every(BATCH_BYTES, offsets_for(sum(sizes[1:], sizes[0]))).tolist() if sizes else []
    for start, stop in pairwise([0, *cuts, len(batch)]):
        columns = dict(zip(batch.schema.names, batch[start:stop].columns, strict=True))
        columns |= {
            name: as_durations(own) for name, own in columns.items() if pa.types.is_interval(own.type)
        }
        yield pa.record_batch(columns | {name: values.take(columns[name]) for name, values in bulky.items()})
