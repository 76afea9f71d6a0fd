"""Several sources as one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.base import Listing, ListingContext, Source
from airflow_tfrecord.spec.arguments import COLUMNS, require
from airflow_tfrecord.spec.shared import check_source


@dataclass(frozen=True, repr=False)
class Concat(Source):
    """
    The rows of several sources of any kinds, one after another. Their columns are matched by name.

    :param sources: The sources. Each may have steps of its own, which run before those of the whole.
    :param key: The key of each of them that has none.
    """

    sources: Sequence[Source]
    _: KW_ONLY
    key: str | Sequence[str] | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("sources", "key")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, key=COLUMNS)
        if not isinstance(self.sources, list | tuple) or not self.sources:
            raise InvalidSpecError(f"Concat takes a list of one or more sources, not {self.sources!r}.")
        for source in self.sources:
            check_source(source)
            if self.key is not None and not hasattr(source, "key"):
                raise InvalidSpecError(
                    f"{type(source).__name__} gives its rows their keys itself, so a Concat with it can have "
                    "no key. Give that to each of the other sources."
                )

    @property
    def is_ordered(self) -> bool:
        return all(getattr(source, "is_ordered", True) for source in self.sources)

    @property
    def _functions(self) -> list[Callable[..., Any]]:
        return [*(function for source in self.sources for function in source._functions), *super()._functions]

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        parts, absent = [], []
        for source in map(self._with_key, self.sources):
            try:
                parts.append((source, source.listing(context)))
            except MissingInputError as error:
                if not error.is_absent:
                    raise
                absent.append(error)
        if absent:
            raise MissingInputError(str(absent[0]), is_absent=not parts)
        return Listing([unit for _, listing in parts for unit in listing.units], parts=parts)

    def _with_key(self, source: Any) -> Source:
        return source if self.key is None or source.key is not None else replace(source, key=self.key)
