"""The result of a query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext, Source
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.arguments import COLUMNS, PARAMETERS, TEXT, require
from airflow_tfrecord.spec.parameters import plain_parameters

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read

_MOST_PARTITIONS = 1000


@dataclass(frozen=True, repr=False)
class SQL(Source):
    """
    One ``SELECT``, on any database that has an Airflow SQL hook or a SQLAlchemy URL.

    It runs in the prepare task, so its credentials never reach a worker.

    :param query: The query, with ``:name`` for each parameter.
    :param key: The column or columns that identify a row. Rows arrive in any order, so there has to be one.
    :param conn_id: The Airflow Connection of the database.
    :param url: Instead, a SQLAlchemy URL such as ``postgresql://user@host/shop``.
    :param parameters: A value for each ``:name``. These are bound, and are not stored.
    :param partition_by: On PostgreSQL, a column by whose ranges several connections share the reading.
    :param partitions: The number of those ranges. By default 4.
    """

    query: str
    _: KW_ONLY
    key: str | Sequence[str] | None = None
    conn_id: str | None = None
    url: str | None = field(default=None, repr=False)
    parameters: Mapping[str, Any] | None = field(default=None, repr=False)
    partition_by: str | None = None
    partitions: int | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (
        "query",
        "key",
        "conn_id",
        "url",
        "parameters",
        "partition_by",
    )
    is_ordered: ClassVar[bool] = False
    _stays_in_task: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self, query=TEXT, key=COLUMNS, conn_id=TEXT, url=TEXT, parameters=PARAMETERS, partition_by=TEXT
        )
        if (self.conn_id is None) == (self.url is None):
            raise InvalidSpecError("SQL needs either the conn_id of an Airflow Connection, or a url.")
        if self.key is None:
            raise InvalidSpecError(
                "SQL needs a key: the column or columns that identify a row. Rows arrive in any order, "
                "and only a key gives each the same place and split every time."
            )
        if self.partitions is not None:
            if type(self.partitions) is not int or not 1 <= self.partitions <= _MOST_PARTITIONS:
                raise InvalidSpecError(
                    f"partitions must be a number from 1 to {_MOST_PARTITIONS:,}, not {self.partitions!r}."
                )
            if self.partition_by is None:
                raise InvalidSpecError("partitions needs partition_by, the column whose ranges they are.")

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        return Listing([Unit("the query", is_unordered=True)])

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        from airflow_tfrecord.sources.sql.databases import database_of
        from airflow_tfrecord.sources.sql.query import Query

        database = database_of(self.conn_id, self.url)
        query = Query.parse(self.query, plain_parameters(self.parameters), database.dialect)
        with database.own_errors():
            if database.is_bigquery_client:
                from airflow_tfrecord.sources.sql import bigquery

                yield from bigquery.read_batches(database.connect(), query)
            elif database.libpq is None:
                from airflow_tfrecord.sources.sql.dbapi import read_rows

                yield from read_rows(database, query, unit)
            else:
                from airflow_tfrecord.sources.sql.postgres import read_batches

                count = self.partitions or 4 if self.partition_by else 1
                yield from read_batches(database.libpq, query, unit, self.partition_by, count)
