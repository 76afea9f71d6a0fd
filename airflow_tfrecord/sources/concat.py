"""Several sources as one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Listing, ListingContext, Source, list_together
from airflow_tfrecord.spec.arguments import COLUMNS, require
from airflow_tfrecord.spec.shared import check_source
from airflow_tfrecord.spec.templates import holds_template, is_template


@dataclass(frozen=True, repr=False)
class Concat(Source):
    """
    The rows of several sources of any kinds, one after another. Their columns are matched by name.

    :param sources: The sources. Each may have steps of its own, which run before those of the whole.
    :param key: The key of each of them that has none.
    :param weights: For each source, its share of the rows. Those are chosen by a hash of their keys.
    :param total: The number of rows, for which a source's may be repeated. By default, none is.
    """

    sources: Sequence[Source]
    _: KW_ONLY
    key: str | Sequence[str] | None = None
    weights: Sequence[float | str] | str | None = None
    total: int | str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("sources", "key", "weights", "total")
    _literal_fields: ClassVar[tuple[str, ...]] = ("weights", "total")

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
        self._check_weights()

    @property
    def is_ordered(self) -> bool:
        return all(getattr(source, "is_ordered", True) for source in self.sources)

    @property
    def _sources(self) -> list[Source]:
        return list(self.sources)

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        parts = list_together(map(self._with_key, self.sources), context)
        return Listing([unit for _, listing in parts for unit in listing.units], parts=parts)

    def _check_weights(self) -> None:
        weights, total = self.weights, self.total
        if weights is None and total is not None:
            raise InvalidSpecError("Concat's total needs weights, which say how many rows each source gives.")
        if weights is not None and not holds_template(weights):
            are_numbers = isinstance(weights, list | tuple) and all(
                type(weight) in (int, float) and 0 <= weight < math.inf for weight in weights
            )
            if not are_numbers or len(weights) != len(self.sources) or not any(weights):
                raise InvalidSpecError(
                    f"Concat's weights must be a number from 0 on for each of its {len(self.sources)} "
                    f"sources, and not all 0, not {weights!r}."
                )
        if total is not None and not is_template(total) and (type(total) is not int or total < 1):
            raise InvalidSpecError(f"Concat's total must be a whole number from 1 on, not {total!r}.")

    def _with_key(self, source: Any) -> Source:
        return source if self.key is None or source.key is not None else replace(source, key=self.key)
