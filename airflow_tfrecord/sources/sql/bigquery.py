"""Reading a query from BigQuery through its own client, which gives Arrow."""

from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from google.cloud import bigquery

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.rows import Read, numbered
from airflow_tfrecord.sources.sql.query import Query

# In this order, as a bool is an int, and a datetime is a date.
_TYPES = {
    bool: "BOOL",
    int: "INT64",
    float: "FLOAT64",
    Decimal: "BIGNUMERIC",
    str | None: "STRING",
    bytes: "BYTES",
    datetime: "TIMESTAMP",
    date: "DATE",
    time: "TIME",
}


def read_batches(client: bigquery.Client, query: Query) -> Iterator[Read]:
    """Run the query as GoogleSQL, and yield its result page by page."""
    parameters = [_parameter(f"p{number}", value) for number, value in enumerate(query.values, 1)]
    config = bigquery.QueryJobConfig(use_legacy_sql=False, query_parameters=parameters)
    with client:
        result = client.query_and_wait(query.text("@p{}".format), job_config=config)
        if not result.schema:
            raise InvalidSpecError("The query gives no table. It must be a SELECT.")
        yield from numbered(result.to_arrow_iterable(), "BigQuery")


def _parameter(name: str, value: Any) -> bigquery.ScalarQueryParameter | bigquery.ArrayQueryParameter:
    if isinstance(value, list):
        return bigquery.ArrayQueryParameter(name, _type_of(next(iter(value), None)), value)
    return bigquery.ScalarQueryParameter(name, _type_of(value), value)


def _type_of(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo is None:
        return "DATETIME"
    for kind, name in _TYPES.items():
        if isinstance(value, kind):
            return name
    raise InvalidSpecError(f"BigQuery takes no {type(value).__name__} as a parameter.")
