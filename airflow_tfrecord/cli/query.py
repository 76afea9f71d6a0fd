"""The ``query`` command."""

from __future__ import annotations

import base64
import json
import math
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from airflow_tfrecord.cli.read import version_argument
from airflow_tfrecord.cli.terminal import print_table

if TYPE_CHECKING:
    from airflow_tfrecord.catalog.version import Version

_ROWS_OF_A_TABLE, _LONGEST_CELL = 1000, 200


@click.command()
@version_argument
@click.argument("sql")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of a table.")
def query(version: Version, sql: str, as_json: bool) -> None:
    """Run DuckDB's SQL. Each split is a table, and "examples" has them all, with a column "split"."""
    from airflow_tfrecord.querying.sql import query_version
    from airflow_tfrecord.statistics.display import shortened

    first = next(batches := query_version(version, sql))
    names = first.schema.names
    if as_json and len(set(names)) < len(names):
        raise click.ClickException("The result has two columns of one name. Rename one with AS.")
    rows = chain.from_iterable(zip(*(_values(c) for c in b.columns), strict=True) for b in batches)
    if as_json:
        for row in (dict(zip(names, values, strict=True)) for values in rows):
            line = json.dumps(row, ensure_ascii=False)
            sys.stdout.buffer.write(f"{line if line.isprintable() else json.dumps(row)}\n".encode())
        sys.stdout.buffer.flush()
        return
    texts = ([shortened(_text(value), _LONGEST_CELL) for value in row] for row in rows)
    count = 0
    while some := list(islice(texts, _ROWS_OF_A_TABLE)):
        print_table("", [f" {name}" for name in names], some)
        count += len(some)
    click.echo(f"{count:,} row{'s' * (count != 1)}", err=True)


def _values(column: Any) -> Any:
    try:
        return _plain(column.to_pylist())
    except OverflowError:
        raise click.ClickException(
            "The result has a time outside the years 1 to 9999. Cast it to VARCHAR."
        ) from None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _plain(value: Any) -> Any:
    """Return what JSON can hold."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if hasattr(value, "nanoseconds") and hasattr(value, "months"):
        return timedelta(
            30 * value.months + value.days, microseconds=value.nanoseconds // 1000
        ).total_seconds()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value.isoformat() if isinstance(value, date | time) else value
