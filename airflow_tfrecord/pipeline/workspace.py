"""
A DuckDB for one piece of work: it spills to a temporary folder, and gives one result whatever the budget.

The order in which DuckDB breaks ties and adds floats follows from its input, its threads and when it spills.
So it has one thread, and a query gets the lowest of a fixed series of memory limits under which it succeeds.
A larger budget only makes that series longer.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from airflow_tfrecord.errors import OverBudgetError, StorageUnavailableError
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.sources.sizes import BATCH_BYTES, BATCH_ROWS
from airflow_tfrecord.steps.database import connect, quoted, reason_of
from airflow_tfrecord.storage.scratch import scratch_folder

_INCOMING = "airflow_tfrecord_incoming"
_VECTOR_ROWS = 2048


@dataclass(frozen=True)
class Workspace:
    """Some tables, and a ``folder`` for temporary files."""

    database: duckdb.DuckDBPyConnection
    folder: Path
    budget: Budget

    def load(self, name: str, schemas: Sequence[pa.Schema], batches: Iterable[pa.RecordBatch]) -> None:
        """Make a table whose columns hold those of all ``schemas``, and fill it in order."""
        create_table(self.database, name, schemas)
        for batch in coalesced(batches, 4 * BATCH_ROWS):
            self.database.register(_INCOMING, batch)
            self.database.execute(f"INSERT INTO {quoted(name)} BY NAME FROM {_INCOMING}")
            self.database.unregister(_INCOMING)

    def run(self, sql: str, parameters: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        """Yield a query's result, in at least one batch."""
        path = str(self.folder / "result.arrows")
        for limit in self.budget.query_limits:
            try:
                self.database.execute(f"SET memory_limit = '{limit}B'")
                self._write(sql, parameters, path)
                break
            except duckdb.OutOfMemoryException:
                if limit == self.budget.query_limits[-1]:
                    raise
        with pa.OSFile(path) as file:
            yield from coalesced(pa.ipc.open_stream(file), BATCH_ROWS)

    def _write(self, sql: str, parameters: Mapping[str, Any], path: str) -> None:
        """No row is handed on before the last is known, as the query may have to start again."""
        relation = self.database.sql(sql, params=dict(parameters) or None)
        with relation.to_arrow_reader(_VECTOR_ROWS) as result, pa.ipc.new_stream(path, result.schema) as file:
            file.write_batch(pa.RecordBatch.from_pylist([], result.schema))
            for batch in result:
                file.write_batch(batch)


@contextmanager
def workspace(budget: Budget, what: str, remedy: str = "") -> Iterator[Workspace]:
    """Yield an empty one. If memory does not suffice, say that of ``what``, with a ``remedy`` of its own."""
    with (
        scratch_folder() as folder,
        connect(temp_directory=str(folder / "spill"), memory_limit=f"{budget.query_limits[-1]}B") as database,
    ):
        try:
            yield Workspace(database, folder, budget)
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            if isinstance(error, duckdb.IOException) or "max_temp_directory_size" in str(error):
                raise StorageUnavailableError(
                    f"{what} cannot spill to the temporary folder: {reason_of(error)}. Make room there, or "
                    "set TMPDIR."
                ) from None
            raise OverBudgetError(
                f"{what} does not fit into worker_memory, although it spills to disk. {remedy}"
                "A larger worker_memory gives it more room."
            ) from None


def create_table(database: duckdb.DuckDBPyConnection, name: str, schemas: Sequence[pa.Schema]) -> None:
    """Make an empty table. Where the schemas differ, a column gets a type that holds all of its values."""
    schemas = [schema for schema in schemas if schema.names]
    names = [f"{_INCOMING}_{number}" for number in range(len(schemas))]
    for own, schema in zip(names, schemas, strict=True):
        database.register(own, schema.empty_table())
    database.execute(f"CREATE TABLE {quoted(name)} AS FROM {' UNION ALL BY NAME FROM '.join(names)}")
    for own in names:
        database.unregister(own)


def coalesced(batches: Iterable[pa.RecordBatch], most_rows: int) -> Iterator[pa.RecordBatch]:
    """Join neighbours that have the same columns, up to some rows or the usual size of a batch."""
    held, rows, size = list[pa.RecordBatch](), 0, 0
    for batch in batches:
        own = batch.get_total_buffer_size()
        if held and (rows >= most_rows or size + own > BATCH_BYTES or batch.schema != held[0].schema):
            yield pa.concat_batches(held) if held[1:] else held[0]
            held, rows, size = [], 0, 0
        held.append(batch)
        rows, size = rows + len(batch), size + own
    if held:
        yield pa.concat_batches(held) if held[1:] else held[0]
