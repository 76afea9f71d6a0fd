"""
Reading PostgreSQL as Arrow, through ADBC, with several connections that see one snapshot.

The driver streams only through COPY, which takes no parameters. With parameters it holds the whole result.
So each value is bound to a setting of the transaction, and the query reads it from there.
"""

import json
import logging
import re
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from queue import Empty, Queue
from typing import Any
from uuid import UUID

import pyarrow as pa

from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.invalid import BadRecord
from airflow_tfrecord.sources.extras import require_extra
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.rows import Read
from airflow_tfrecord.sources.sizes import BATCH_BYTES
from airflow_tfrecord.sources.sql.postgres_types import Column, rows_of, select_list
from airflow_tfrecord.sources.sql.query import Query
from airflow_tfrecord.sources.units import Unit

log = logging.getLogger(__name__)

_MOST_CONNECTIONS = 4
_UNTYPED_PARAMETER = "42P18"
# These depend on the order in which rows are met, on chance, on another server, or on the session's clock.
_UNREPEATABLE = re.compile(
    r"\b(?:Limit|WindowAgg|Unique|Sample Scan|Foreign Scan|CURRENT_(?:DATE|TIME\w*)|LOCALTIME\w*)\b"
    r"|\b(?:now|age|any_value|\w+_agg|(?:transaction|statement)_timestamp)(?=\()"
)
# Text is left for the server to type, so that "2026-01-31" can be compared with a date.
_TYPES = {
    bool: "boolean",
    float: "float8",
    Decimal: "numeric",
    bytes: "bytea",
    UUID: "uuid",
    date: "date",
    time: "time",
    timedelta: "interval",
}


class _Session:
    """A connection in a read-only transaction, which sees one snapshot: its own, or the given one."""

    def __init__(self, uri: str, snapshot: str | None = None) -> None:
        from adbc_driver_postgresql import StatementOptions, dbapi

        self._connection = dbapi.connect(uri, autocommit=True)
        self._cursor = self._connection.cursor()
        self._cursor.adbc_statement.set_options(
            **{StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(BATCH_BYTES // 2)}
        )
        try:
            self.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if snapshot:
                self.run(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
            # The one that exports the snapshot waits for the others. Text must also read back exactly.
            self.run("SET LOCAL idle_in_transaction_session_timeout = 0")
            self.run("SET LOCAL extra_float_digits = 3")
        except BaseException:
            self.close()
            raise

    def run(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        self._cursor.execute(statement, values or None)
        return self._cursor.fetchall()

    def explain(self, query: str) -> list[tuple[Any, ...]]:
        # COPY, which the driver puts around a statement without parameters, takes no EXPLAIN.
        option = "adbc.postgresql.use_copy"
        self._cursor.adbc_statement.set_options(**{option: "false"})
        try:
            return self.run(f"EXPLAIN (VERBOSE, COSTS OFF) {query}")
        finally:
            self._cursor.adbc_statement.set_options(**{option: "true"})

    def names_in(self, query: str) -> list[str]:
        return self._cursor.adbc_execute_schema(query).names

    def bind(self, values: Sequence[Any]) -> None:
        for number, value in enumerate(values, 1):
            if value is not None:
                self.run(f"SELECT set_config('tfrecord.p{number}', $1::text, true)", _as_text(value))

    def stream(self, query: str) -> Iterator[pa.RecordBatch]:
        self._cursor.execute(query)
        yield from self._cursor.fetch_record_batch()

    def cancel(self) -> None:
        with suppress(Exception):
            self._connection.adbc_cancel()

    def close(self) -> None:
        for part in (self._cursor, self._connection):
            with suppress(Exception):
                part.close()


def read_batches(uri: str, query: Query, unit: Unit, partition_by: str | None, count: int) -> Iterator[Read]:
    """Yield the result of a query, fetched as up to ``count`` ranges of a column."""
    require_extra("postgres", "adbc_driver_postgresql", "Reading PostgreSQL")
    with ExitStack() as stack:
        first = stack.enter_context(closing(_Session(uri)))
        kinds, values = _parameter_types(first, query), list(query.values)
        first.bind(values)
        table = f"({query.text(lambda n: _parameter(n, kinds[n - 1], values[n - 1]))}\n) AS q"
        columns = _columns(first, table, unit)
        conditions = ["true"]
        if partition_by is not None:
            conditions = _ranges(first, table, columns, partition_by, count, values)
        sessions = [first]
        if conditions[1:]:
            [(snapshot,)] = first.run("SELECT pg_export_snapshot()")
            for _ in conditions[1:_MOST_CONNECTIONS]:
                sessions.append(stack.enter_context(closing(_Session(uri, snapshot))))
            for session in sessions:
                session.bind(values)
            log.info(
                "Reading %d partitions of one snapshot, over %d connections", len(conditions), len(sessions)
            )
        queries = [f"SELECT {select_list(columns)} FROM {table} WHERE {each}" for each in conditions]
        number = 0
        for batch in stack.enter_context(closing(_fetched(sessions, queries))):
            for item in rows_of(batch, columns, number):
                yield from [item] if isinstance(item, BadRecord) else item.in_parts()
            number += len(batch)


def _parameter_types(session: _Session, query: Query) -> list[str]:
    """Ask the server what each parameter has to be."""
    declared = list(map(_type_of, query.values))
    while declared:
        session.run("SAVEPOINT typing")
        try:
            session.run(f"PREPARE tfrecord ({', '.join(declared)}) AS {query.text('${}'.format)}")
        except Exception as error:
            # As in ":city IS NULL", where any type will do.
            untyped = re.search(r"\$(\d+)", str(error).rpartition("ERROR")[2])
            if getattr(error, "sqlstate", None) != _UNTYPED_PARAMETER or not untyped:
                raise
            declared[int(untyped[1]) - 1] = "text"
            session.run("ROLLBACK TO SAVEPOINT typing")
        else:
            [(found,)] = session.run(
                "SELECT parameter_types::text[] FROM pg_prepared_statements WHERE name = 'tfrecord'"
            )
            session.run("DEALLOCATE tfrecord")
            session.run("RELEASE SAVEPOINT typing")
            return found
    return []


def _parameter(number: int, kind: str, value: Any) -> str:
    # Without a length, these two would mean one character and one bit.
    kind = re.sub(r"^character(?! varying)", "bpchar", re.sub(r"^bit(?! varying)", "varbit", kind))
    # A subquery is worked out once, and not for each row. The outer cast keeps ANY from reading it as rows.
    return (
        f"NULL::{kind}"
        if value is None
        else f"((SELECT current_setting('tfrecord.p{number}')::{kind})::{kind})"
    )


def _type_of(value: Any) -> str:
    if isinstance(value, datetime):
        return "timestamptz" if value.tzinfo else "timestamp"
    if type(value) is int:
        return "integer" if abs(value) < 2**31 else "bigint" if abs(value) < 2**63 else "numeric"
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "unknown")


def _as_text(value: Any) -> str:
    """Spell a value as the server reads it."""
    if isinstance(value, list | tuple):
        return f"{{{','.join(map(_as_item, value))}}}"
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)} microseconds"
    return (
        f"\\x{value.hex()}"
        if isinstance(value, bytes)
        else json.dumps(value)
        if isinstance(value, dict)
        else str(value)
    )


def _as_item(value: Any) -> str:
    if value is None or isinstance(value, list | tuple):
        return "NULL" if value is None else _as_text(value)
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", _as_text(value)))


def _columns(session: _Session, table: str, unit: Unit) -> list[Column]:
    names = session.names_in(f"SELECT * FROM {table}")
    check_distinct(names, unit)
    columns = [Column(name, "") for name in names]
    # COALESCE gives a domain's own type.
    kinds = ", ".join(f"pg_typeof(COALESCE({column.quoted}, NULL))::text" for column in columns)
    empty = f"(SELECT * FROM {table} LIMIT 0) AS q"
    [(found,)] = session.run(f"SELECT ARRAY[{kinds}] FROM (SELECT) AS one LEFT JOIN {empty} ON true")
    return [replace(column, type=kind) for column, kind in zip(columns, found, strict=True)]


def _ranges(
    session: _Session, table: str, columns: list[Column], name: str, count: int, values: list[Any]
) -> list[str]:
    """Return conditions of which each row meets exactly one, and add their bounds to the ``values``."""
    column = next((column for column in columns if column.name == name), None)
    if column is None:
        raise no_such_column(name, [column.name for column in columns], "partition_by", "The query")
    if reason := _unrepeatable(session, table):
        log.warning("Reading the query in one piece: with %s, each run of it could give other rows", reason)
        return ["true"]
    shares = ", ".join(str(part / count) for part in range(1, count))
    quantiles = f"percentile_disc(ARRAY[{shares}]::float8[]) WITHIN GROUP (ORDER BY {column.quoted})"
    [(cuts,)] = session.run(f"SELECT ({quantiles})::text[] FROM {table}")
    bounds = []
    for cut in dict.fromkeys(cuts or ()):
        values.append(cut)
        bounds.append(_parameter(len(values), column.type, cut))
    if not bounds:
        return ["true"]
    between = (f"{column.quoted} >= {low} AND {column.quoted} < {high}" for low, high in pairwise(bounds))
    first = f"{column.quoted} < {bounds[0]} OR {column.quoted} IS NULL"
    return [first, *between, f"{column.quoted} >= {bounds[-1]}"]


def _unrepeatable(session: _Session, table: str) -> str | None:
    """Name what lets a query give other rows in the same snapshot. The plan also shows what a view hides."""
    volatile = session.run("SELECT DISTINCT proname::text FROM pg_proc WHERE provolatile = 'v'")
    plan = "\n".join(line for (line,) in session.explain(f"SELECT * FROM {table}"))
    calls = set(re.findall(r"(\w+)\(", plan)) & {name for (name,) in volatile}
    return min([*calls, *_UNREPEATABLE.findall(plan)], default=None)


def _fetched(sessions: list[_Session], queries: list[str]) -> Generator[pa.RecordBatch]:
    """Yield the batches of all queries as they arrive. Each session fetches in a thread of its own."""
    arrived: Queue[Any] = Queue(len(sessions))
    stopped = threading.Event()

    def fetch(index: int) -> None:
        try:
            for query in queries[index :: len(sessions)]:
                for batch in sessions[index].stream(query):
                    if stopped.is_set():
                        return
                    arrived.put(batch)
            arrived.put(None)
        except BaseException as error:
            arrived.put(error)

    with ThreadPoolExecutor(len(sessions)) as pool:
        running = [pool.submit(fetch, index) for index in range(len(sessions))]
        try:
            for _ in sessions:
                while (item := arrived.get()) is not None:
                    if isinstance(item, BaseException):
                        raise item
                    yield item
        finally:
            stopped.set()
            while not all(future.done() for future in running):
                for session in sessions:
                    session.cancel()
                with suppress(Empty):
                    arrived.get(timeout=0.05)
