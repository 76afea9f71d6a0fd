"""Reading one query, and so one moment of a database, through any DB-API connection."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import repeat, takewhile
from operator import length_hint
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.batching import batch_examples
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.rows import Read, numbered
from airflow_tfrecord.sources.sizes import BATCH_BYTES
from airflow_tfrecord.sources.sql import mysql
from airflow_tfrecord.sources.sql.databases import Database, driver_of
from airflow_tfrecord.sources.sql.query import Query
from airflow_tfrecord.sources.units import Unit

_PLACEHOLDERS = {
    "qmark": "?",
    "format": "%s",
    "pyformat": "%(p{})s",
    "numeric": ":{}",
    "named": ":p{}",
    "numeric_dollar": "${}",
}
# A time without a zone is in UTC, whatever the server's own zone is.
_SESSIONS = {
    "mysql": ("SET time_zone = '+00:00'", "SET SESSION TRANSACTION READ ONLY"),
    "oracle": ("ALTER SESSION SET TIME_ZONE = '+00:00'",),
    "snowflake": ("ALTER SESSION SET TIMEZONE = 'UTC'",),
    **dict.fromkeys(("databricks", "redshift", "trino"), ("SET TIME ZONE 'UTC'",)),
}
_MOST_FETCHED = 2000
_ARROW_ROWS = 8192


def read_rows(database: Database, query: Query, unit: Unit) -> Iterator[Read]:
    """Yield the result as it arrives: as Arrow batches if the driver has those, and else row by row."""
    connection = database.connect()
    try:
        driver = driver_of(connection)
        if is_mysql := database.dialect == "mysql":
            mysql.set_up(connection)
            query = replace(query, values=list(map(mysql.parameter, query.values)))
        with closing(connection.cursor()) as cursor:
            for statement in _SESSIONS.get(database.dialect, ()):
                cursor.execute(statement)
            bound = _bound(query, getattr(driver, "paramstyle", database.paramstyle), cursor)
        cursor = _streaming_cursor(connection, driver)
        cursor.execute(*bound)
        if hasattr(cursor, "to_arrow_reader"):
            yield from numbered(cursor.to_arrow_reader(_ARROW_ROWS), "The driver")
        elif hasattr(cursor, "fetch_record_batch"):
            yield from numbered(cursor.fetch_record_batch(), "The driver")
        elif hasattr(cursor, "fetchmany_arrow"):
            tables = takewhile(len, map(cursor.fetchmany_arrow, repeat(_ARROW_ROWS)))
            yield from numbered((batch for table in tables for batch in table.to_batches()), "The driver")
        else:
            converters = mysql.converters(cursor.description or ()) if is_mysql else {}
            yield from batch_examples(_fetched(cursor, unit, converters), Spelling(), {})
    finally:
        # Closing a connection that is broken would hide why it is.
        with suppress(Exception):
            connection.close()


def _streaming_cursor(connection: Any, driver: Any) -> Any:
    """Ask for a cursor on the server, where a driver's usual one would fetch all rows at once."""
    if getattr(driver, "__name__", "").startswith("psycopg"):
        return connection.cursor(name="airflow_tfrecord")
    unbuffered = getattr(getattr(driver, "cursors", None), "SSCursor", None)
    return connection.cursor(unbuffered) if unbuffered else connection.cursor()


def _bound(query: Query, paramstyle: str, cursor: Any) -> tuple[Any, ...]:
    if not query.values:
        return (query.text(str),)
    placeholder = _PLACEHOLDERS[paramstyle]

    def given(values: list[Any]) -> Any:
        by_name = {f"p{number}": value for number, value in enumerate(values, 1)}
        return by_name if paramstyle in ("named", "pyformat") else values

    percent = "%"
    if "%" in placeholder and any("%" in piece for piece in query.pieces):
        # Only some of the drivers that mark a parameter with this sign read two of them as one.
        cursor.execute(f"SELECT '%%' AS signs, {placeholder.format(1)} AS one", given([1]))
        [row] = cursor.fetchall()
        percent = "%%" if (row["signs"] if isinstance(row, dict) else row[0]) == "%" else "%"
    return query.text(placeholder.format, lambda piece: piece.replace("%", percent)), given(query.values)


def _fetched(
    cursor: Any, unit: Unit, converters: Mapping[str, Callable[[Any], Any]]
) -> Iterator[dict[str, Any]]:
    """Fetch more at a time as long as the rows are small."""
    count = 1
    while rows := cursor.fetchmany(count):
        names = [column[0] for column in cursor.description]
        check_distinct(names, unit)
        examples = [
            dict(row) if isinstance(row, dict) else dict(zip(names, row, strict=True)) for row in rows
        ]
        for example in examples if converters else ():
            example |= {name: convert(example[name]) for name, convert in converters.items()}
        largest = max(sum(map(length_hint, example.values())) for example in examples)
        count = max(1, min(4 * count, _MOST_FETCHED, BATCH_BYTES // max(1, largest)))
        yield from examples
    if cursor.description is None:
        raise InvalidSpecError("The query gives no table. It must be a SELECT.")
