"""Tables whose rows are those of the Parquet files that a log names, less the ones that it has deleted."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Listing, ListingContext, Source
from airflow_tfrecord.sources.extras import require_extra
from airflow_tfrecord.spec.arguments import COLUMNS, NAMES, PARAMETERS, PATH, TEXT, Kind, as_moment, require
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.sources.lakehouse.snapshot import Snapshot

# A template gives a number as text.
_NUMBER = Kind("a whole number", lambda value: is_template(value) or str(value).removeprefix("-").isdecimal())


@dataclass(frozen=True, kw_only=True, repr=False)
class LakehouseTable(Source):
    """
    One snapshot of a table. By default, the one that is current when prepare begins.

    :param as_of: Instead, the one that was current at this time. Without a zone, it is in UTC.
    :param key: The column or columns that identify a row. By default, its file's name and its number do.
    :param columns: The columns to read. The key is always read.
    """

    as_of: str | datetime | date | None = None
    key: str | Sequence[str] | None = None
    columns: Sequence[str] | None = None
    conn_id: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("as_of", "key", "columns", "conn_id")
    _has_header: ClassVar[bool] = True

    def _check(self, numbered_by: str) -> None:
        require(self, key=COLUMNS, columns=NAMES, conn_id=TEXT, **{numbered_by: _NUMBER})
        if self.as_of is not None and getattr(self, numbered_by) is not None:
            raise InvalidSpecError(f"Give {numbered_by} or as_of, not both.")
        if self.as_of is not None and not is_template(self.as_of):
            as_moment("as_of", self.as_of)

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.lakehouse.reader import listing_of

        snapshot = self._snapshot(
            None if self.as_of is None else as_moment("as_of", self.as_of), context.accepted
        )
        return listing_of(snapshot, None if self.columns is None else {*self.columns, *self._key_columns})

    @abstractmethod
    def _snapshot(self, as_of: datetime | None, accepted: Container[str]) -> Snapshot:
        """Pin the table."""


@dataclass(frozen=True, repr=False)
class Delta(LakehouseTable):
    """
    One snapshot of a Delta table. See ``LakehouseTable`` for the other arguments.

    :param path: The table's folder, on disk or in a bucket.
    :param version: The number of one of its versions.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    version: int | str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (*LakehouseTable.templated_fields, "path", "version")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, path=PATH)
        self._check("version")

    def _snapshot(self, as_of: datetime | None, accepted: Container[str]) -> Snapshot:
        require_extra("delta", "deltalake", "Reading a Delta table")
        from airflow_tfrecord.sources.lakehouse.delta import snapshot_of

        version = None if self.version is None else int(self.version)
        return snapshot_of(Location.parse(self.path, self.conn_id), version, as_of, accepted)


@dataclass(frozen=True, repr=False)
class Iceberg(LakehouseTable):
    """
    One snapshot of an Iceberg table. See ``LakehouseTable`` for the other arguments.

    :param table: ``namespace.table`` in a catalog, or the path of a ``*.metadata.json`` file or of its table.
    :param catalog: PyIceberg's properties of the catalog, with its ``name`` among them. They are not stored.
    :param conn_id: With a path or a ``catalog``, the Airflow Connection of the storage. Otherwise, that of
        the catalog.
    :param snapshot_id: The id of one of its snapshots.
    """

    table: str | os.PathLike[str]
    _: KW_ONLY
    catalog: Mapping[str, Any] | None = field(default=None, repr=False)
    snapshot_id: int | str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (
        *LakehouseTable.templated_fields,
        "table",
        "catalog",
        "snapshot_id",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, table=PATH, catalog=PARAMETERS)
        self._check("snapshot_id")

    def _snapshot(self, as_of: datetime | None, accepted: Container[str]) -> Snapshot:
        require_extra("iceberg", "pyiceberg", "Reading an Iceberg table")
        from airflow_tfrecord.sources.lakehouse.iceberg import snapshot_of
        from airflow_tfrecord.sources.lakehouse.iceberg_tables import table_at, table_in_catalog

        if self.catalog is None and is_table_path(self.table):
            table = table_at(Location.parse(self.table, self.conn_id))
        else:
            table = table_in_catalog(str(self.table), self.catalog, self.conn_id)
        return snapshot_of(table, None if self.snapshot_id is None else int(self.snapshot_id), as_of)


def is_table_path(table: object) -> bool:
    """Tell the path of an Iceberg table from its name in a catalog."""
    return not isinstance(table, str) or "/" in table or "." not in table or table.endswith(".json")
