"""A source's rows as a table of a query: with one type for each column, and in partitions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.pipeline.exchange import Routed, Sender, by_hash
from airflow_tfrecord.pipeline.query.naming import names_in_result
from airflow_tfrecord.pipeline.query.syntax import parse
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.pipeline.unit_rows import Unplaced
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.sizes import unfolded_sizes
from airflow_tfrecord.shuffle.keys import key_bytes
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.base import Step
from airflow_tfrecord.steps.batch import Batch
from airflow_tfrecord.steps.database import database
from airflow_tfrecord.steps.sql_values import for_duckdb

# Rows that come in any order are sorted by this column. For others it is null.
ORDER = "airflow_tfrecord_order"


@dataclass(frozen=True, repr=False)
class AsTable(Step):
    """
    The last step of a query's table, which gives its columns as DuckDB is to see them.

    :param columns: Those to give, once it is known which the query needs.
    :param paths: Those of them whose relative paths are to be made whole.
    :param is_unordered: Whether its rows have to be sorted.
    """

    query: str
    table: str
    partition_by: str | None
    columns: tuple[str, ...] | None = None
    paths: tuple[str, ...] = ()
    is_unordered: bool = False

    def needs(self, column: str, afterwards: Needed) -> bool:
        if self.columns is not None:
            return column in self.columns
        is_divider = column.lower() == (self.partition_by or "").lower()
        return is_divider or parse(self.query).may_need(self.table, column)

    def names_for(self, column: str) -> list[str]:
        return names_in_result(parse(self.query), self.table, column) if self.needs(column, bool) else []

    def apply(self, batch: Batch) -> Batch:
        # A UNION goes by the order of the columns, which only the rows show.
        names = dict.fromkeys([*batch.rows.stored.schema.names, *batch.names])
        typed = batch.typed(name for name in names if name in batch.types and self.needs(name, bool))
        columns = {name: for_duckdb(typed[name]) for name in typed.schema.names}
        for name in (name for name in self.paths if arrays.is_text(columns[name].type)):
            columns[name] = _whole_paths(columns[name].cast(pa.string()), batch.unit)
        order = key_bytes(batch.keys("Query")) if self.is_unordered else pa.nulls(len(batch.rows))
        return batch.select(columns | {ORDER: order})


@dataclass(frozen=True)
class TableSender(Sender):
    """Sends what a ``segment`` gives to one of some ``partitions``, ``by`` a column if it is divided."""

    segment: Segment
    by: str | None
    partitions: int

    def rows(self, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        for batch in (rows.stored for rows in unplaced.rows_among(self.segment.read(unit, {}))):
            own = (
                by_hash(_hashes(batch[self.by]), self.partitions)
                if self.by
                else np.zeros(len(batch), np.int8)
            )
            yield batch, own.astype(np.int16)

    def identity(self, unit: Unit) -> object:
        return self.segment._describe(), self.segment.steps, self.by, self.partitions

    def counts(self, batch: pa.RecordBatch) -> Mapping[str, int]:
        """Measure each column."""
        sizes = {name: unfolded_sizes(batch[name]) for name in batch.schema.names}
        return {
            name: own * len(batch) if isinstance(own, int) else int(own.sum()) for name, own in sizes.items()
        }


def _whole_paths(paths: pa.Array, unit: Unit) -> pa.Array:
    is_whole = pc.match_substring_regex(paths, "^/|://")
    relative = pc.replace_substring_regex(paths, r"^\./", "")
    return pc.if_else(is_whole, paths, pc.binary_join_element_wise(unit.folder.url, relative, "/"))


def _hashes(values: pa.Array) -> NDArray[np.uint64]:
    """Values that are equal have one hash, also where one table has a wider type for them than another."""
    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        cast = "::DOUBLE"
    else:
        cast = "::TIMESTAMP" if pa.types.is_date(kind) or pa.types.is_timestamp(kind) else ""
    hashed = database().from_arrow(pa.table({"value": values})).select(f"hash(value{cast})")
    return hashed.to_arrow_table()[0].to_numpy()
