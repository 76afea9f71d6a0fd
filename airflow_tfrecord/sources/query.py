"""DuckDB's SQL over other sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Listing, ListingContext, Source, list_together
from airflow_tfrecord.spec.arguments import COLUMNS, PARAMETERS, TEXT, require
from airflow_tfrecord.spec.shared import check_source


@dataclass(frozen=True, repr=False)
class Query(Source):
    """
    One ``SELECT`` over other sources: joins, as-of joins, windows and groups.

    :param query: The query in DuckDB's SQL, with ``$name`` for each parameter.
    :param tables: The sources, by the names that the query has for them.
    :param key: The column or columns that identify a row of the result.
    :param parameters: A value for each ``$name``. These are bound, and are not stored.
    :param partition_by: A column by which the tables that have it are divided among the workers. Every join,
        group and window over those tables has to go by it.
    """

    query: str
    _: KW_ONLY
    tables: Mapping[str, Source]
    key: str | Sequence[str] | None = None
    parameters: Mapping[str, Any] | None = None
    partition_by: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("query", "tables", "key", "parameters", "partition_by")
    is_ordered: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, query=TEXT, tables=PARAMETERS, key=COLUMNS, parameters=PARAMETERS, partition_by=TEXT)
        object.__setattr__(self, "tables", dict(self.tables))
        if not self.tables:
            raise InvalidSpecError('Query needs a source for each table, as in tables={"trips": source}.')
        if len(set(map(str.lower, self.tables))) < len(self.tables):
            raise InvalidSpecError("Two of the Query's tables have names that differ only in letter case.")
        for source in self.tables.values():
            check_source(source)
        if self.key is None:
            raise InvalidSpecError(
                "Query needs a key: the column or columns that identify a row of its result. Rows come in "
                "any order, and only a key gives each the same place and split every time."
            )

    @property
    def _sources(self) -> list[Source]:
        return list(self.tables.values())

    @property
    def _cause_of_duplicates(self) -> str:
        joins = len(self.tables) > 1 or "join" in self.query.lower()
        return (
            " The likely cause is a join that multiplies rows, as one row matches several. Join on columns "
            "that are unique on the other side, or add one of that side's columns to the key."
        ) * joins

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        listed = list_together(self._sources, msgspec.structs.replace(context, is_only=False))
        return Listing([], tables=dict(zip(self.tables, listed, strict=True)))
