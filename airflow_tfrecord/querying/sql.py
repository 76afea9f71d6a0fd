"""DuckDB's SQL over a version. Its examples stream through, with only the needed columns decoded."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import duckdb
import pyarrow as pa

from airflow_tfrecord.catalog.tables import as_batch, batches_of, narrowed, table_layout
from airflow_tfrecord.catalog.version import SplitEntry, Version
from airflow_tfrecord.errors import DatasetError, InvalidSpecError
from airflow_tfrecord.pipeline.query.syntax import Statement, parse
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.steps.database import connect, database, dicts_in, reason_of
from airflow_tfrecord.storage.scratch import scratch_folder

EXAMPLES, SPLIT = "examples", "split"
_ROWS_AT_ONCE = 2048


def query_version(version: Version, sql: str) -> Iterator[pa.RecordBatch]:
    """Yield the result, in at least one batch. Each split is a table, and ``examples`` has them all."""
    statement, layout, errors = parse(sql), table_layout(version), list[DatasetError]()
    tables = {EXAMPLES: version.info.splits} | {split.name: [split] for split in version.info.splits}
    with scratch_folder() as folder, closing(connect(temp_directory=str(folder))) as connection:
        for name, splits in tables.items():
            needed = [column for column in layout.fields if _may_need(statement, name, column)]
            has_split = splits is version.info.splits
            connection.register(name, _Table(version, layout, needed, splits, has_split, errors))
        with _explaining(f"The tables are {', '.join(tables)}.", errors):
            result = connection.sql(sql).to_arrow_reader(_ROWS_AT_ONCE)
            yield pa.RecordBatch.from_pylist([], result.schema)
            yield from result


@dataclass(frozen=True)
class Condition:
    """Tells for each row of a batch whether some SQL is true. That needs some ``columns``."""

    sql: str
    columns: list[str]
    known: list[str]

    @classmethod
    def of(cls, where: str, layout: Group) -> Self:
        statement = parse(sql := f"SELECT ({where}\n)::BOOLEAN FROM {EXAMPLES}")
        if any(node.get("class") in ("SUBQUERY", "WINDOW") for node in dicts_in(statement.tree)):
            raise InvalidSpecError("where must be a condition on one row, with no subquery and no window.")
        columns = [name for name in layout.fields if statement.may_need(EXAMPLES, name)]
        return cls(sql, columns or list(layout.fields)[:1], list(layout.fields))

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        with _explaining(f"The columns are {', '.join(self.known)}.", []):
            rows = database().from_arrow(batch.select(self.columns))
            result = rows.query(EXAMPLES, self.sql)
            assert result is not None
            flags = result.to_arrow_table()[0].combine_chunks()
        if len(flags) != len(batch):
            raise InvalidSpecError("where must be a condition on one row.")
        return flags


@dataclass(frozen=True)
class _Table:
    """
    Starts a new stream for each of DuckDB's scans. The columns that are not ``needed`` are null.

    :param errors: Gets what goes wrong in reading, of which DuckDB would keep only the text.
    """

    version: Version
    layout: Group
    needed: Sequence[str]
    splits: Sequence[SplitEntry]
    has_split: bool
    errors: list[DatasetError] = field(repr=False)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        schema = self._completed(as_batch(narrowed(self.layout, self.needed), []), "").schema
        return pa.RecordBatchReader.from_batches(schema, self._batches()).__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            for split in self.splits:
                shards = self.version.shards(split.name)
                for batch in batches_of(self.version, narrowed(self.layout, self.needed), shards):
                    yield self._completed(batch, split.name)
        except DatasetError as error:
            self.errors.append(error)
            raise

    def _completed(self, batch: pa.RecordBatch, split: str) -> pa.RecordBatch:
        columns = dict.fromkeys(self.layout.fields, pa.nulls(len(batch))) | {n: batch[n] for n in self.needed}
        name = f"_{SPLIT}" if SPLIT in map(str.lower, columns) else SPLIT
        return pa.record_batch(columns | ({name: pa.repeat(split, len(batch))} if self.has_split else {}))


def _may_need(statement: Statement, table: str, column: str) -> bool:
    """``DESCRIBE``, ``SUMMARIZE`` and a function such as ``query()`` may take every column."""
    takes_all = any(node.get("type") in ("SHOW_REF", "TABLE_FUNCTION") for node in dicts_in(statement.tree))
    return takes_all or statement.may_need(table, column)


@contextmanager
def _explaining(hint: str, errors: list[DatasetError]) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        raise (
            errors[0] if errors else InvalidSpecError(f"The SQL fails: {reason_of(error)}. {hint}")
        ) from None
