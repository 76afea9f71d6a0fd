"""Reading one query, and so one moment of a database, through any DB-API connection."""

from collections.abc import Iterator
from contextlib import suppress
from operator import length_hint
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.batching import batch_examples
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.rows import Read, numbered
from airflow_tfrecord.sources.sizes import BATCH_BYTES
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
_MOST_FETCHED = 2000
_ARROW_ROWS = 8192


def read_rows(database: Database, query: Query, unit: Unit) -> Iterator[Read]:
    """Yield the result as it arrives: as Arrow batches if the driver has those, and else row by row."""
    connection = database.connect()
    try:
        driver = driver_of(connection)
        cursor = _streaming_cursor(connection, driver)
        cursor.execute(*_bound(query, getattr(driver, "paramstyle", database.paramstyle)))
        if hasattr(cursor, "to_arrow_reader"):
            yield from numbered(cursor.to_arrow_reader(_ARROW_ROWS), "The driver")
        elif hasattr(cursor, "fetch_record_batch"):
            yield from numbered(cursor.fetch_record_batch(), "The driver")
        else:
            yield from batch_examples(_fetched(cursor, unit), Spelling(), {})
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


def _bound(query: Query, paramstyle: str) -> tuple[Any, ...]:
    if not query.values:
        return (query.text(str),)
    placeholder = _PLACEHOLDERS[paramstyle]
    text = query.text(
        placeholder.format, lambda piece: piece.replace("%", "%%") if "%" in placeholder else piece
    )
    by_name = {f"p{number}": value for number, value in enumerate(query.values, 1)}
    return text, by_name if paramstyle in ("named", "pyformat") else query.values


def _fetched(cursor: Any, unit: Unit) -> Iterator[dict[str, Any]]:
    """Fetch more at a time as long as the rows are small."""
    count = 1
    while rows := cursor.fetchmany(count):
        names = [column[0] for column in cursor.description]
        check_distinct(names, unit)
        examples = [
            dict(row) if isinstance(row, dict) else dict(zip(names, row, strict=True)) for row in rows
        ]
        largest = max(sum(map(length_hint, example.values())) for example in examples)
        count = max(1, min(4 * count, _MOST_FETCHED, BATCH_BYTES // max(1, largest)))
        yield from examples
    if cursor.description is None:
        raise InvalidSpecError("The query gives no table. It must be a SELECT.")
