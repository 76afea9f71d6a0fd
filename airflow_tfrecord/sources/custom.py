"""The interface for a source of your own."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext, Source
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.arguments import COLUMNS, require

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_tfrecord.sources.rows import Rows


@dataclass(frozen=True, kw_only=True, repr=False)
class CustomSource(Source):
    """
    Subclass this as a frozen dataclass, and write ``parts`` and ``batches``.

    List in ``templated_fields`` the fields that may hold Jinja.

    :param key: The column or columns that identify a row. By default, its part's name and its number do.
    """

    key: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, key=COLUMNS)

    @abstractmethod
    def parts(self) -> Iterable[str]:
        """Name the parts that can be read in parallel. This runs in the prepare task."""

    @abstractmethod
    def batches(self, part: str) -> Iterable[pa.RecordBatch | pa.Table]:
        """Yield the rows of one part. This runs in a worker."""

    @property
    def user_function(self) -> Callable[..., Any]:
        return type(self).batches

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        parts = list(self.parts())
        if not all(isinstance(part, str) for part in parts) or len(set(parts)) < len(parts):
            raise InvalidSpecError(f"{type(self).__name__}.parts() must give distinct strings.")
        return Listing([Unit(part) for part in parts])

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        from airflow_tfrecord.sources.rows import numbered

        return numbered(self.batches(unit.name), f"{type(self).__name__}.batches()")
