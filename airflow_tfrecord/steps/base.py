"""What every step offers: which columns it needs and gives, and what it makes of a batch."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.columns import LOST, ColumnInfo, Columns
from airflow_tfrecord.sources.base import Needed, Source
from airflow_tfrecord.spec.templates import Templated, is_template
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_tfrecord.sources.rows import Read
    from airflow_tfrecord.sources.units import Unit
    from airflow_tfrecord.steps.batch import Batch, ColumnType, Passing

T = TypeVar("T")
# The index of a unit, and a range of its items.
Slice = tuple[int, int, int]


class Regrouper(Protocol):
    """Makes new rows out of many. It gets those of one split at a time, without repeats, in input order."""

    @property
    def columns(self) -> Sequence[str]:
        """Those that it needs."""

    def check(
        self,
        units: Sequence[Unit],
        counts: Mapping[str, int],
        accepted: Container[str],
        *,
        is_regrouped: bool,
    ) -> None:
        """Refuse input that it cannot work on, also by what its step has counted."""

    def count_items(self, batch: pa.RecordBatch) -> int:
        """Say how many items some rows have."""

    def group(self, units: Sequence[Unit], counts: Sequence[int]) -> dict[int, list[Slice]]:
        """Say which items go together. The rows of each group are named after the unit of its index."""

    def combine(self, slices: Iterable[tuple[Iterable[pa.RecordBatch], int, int]]) -> Iterator[Read]:
        """Make the rows of a group, from the batches and the range of each of its slices."""


@dataclass(frozen=True, repr=False)
class Step(Templated, ABC):
    """Something to do to a source's rows. The result must not depend on how they were batched."""

    # Whether it takes so long that its rows are kept, instead of being made again by each stage.
    is_costly: ClassVar[bool] = False
    # Whether it has to have each row's own key.
    uses_keys: ClassVar[bool] = False
    # Whether it chooses among all rows. Then ``apply`` only marks each with what the choice needs to know.
    chooses: ClassVar[bool] = False

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """Make a step from its fields, as a YAML file or a description has them."""
        return cls(**fields)

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The user's own code that it runs."""
        return []

    @property
    def locations(self) -> list[Location]:
        """The files that it reads."""
        return []

    @property
    def lookup(self) -> Source | None:
        """Another source that it reads."""
        return None

    @property
    def content(self) -> str | None:
        """Names what those files held when it was checked."""
        return None

    @property
    def roles(self) -> dict[str, str]:
        """What it takes the columns for that it works on. It is then told the roles of all others."""
        return {}

    @property
    def regrouper(self) -> Regrouper | None:
        """What goes on with the rows that ``apply`` gives, if this step looks across rows."""
        return None

    def describe(self) -> dict[str, Any]:
        """Return its kind and its fields as plain data, with a function as its name."""
        fields = {
            field.name: getattr(value, "__name__", type(value).__name__) if callable(value) else value
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) is not None
        }
        return {"kind": type(self).__name__, **fields}

    def for_manifest(self) -> dict[str, Any]:
        """Describe it without the values of its parameters, which may be the very ones to keep out."""
        described = self.describe()
        return described | (
            {"parameters": sorted(described["parameters"])} if "parameters" in described else {}
        )

    def check(self) -> None:
        """Refuse what is wrong whatever the data, now that the templates are rendered."""

    def bind(self, columns: Columns) -> Columns:
        """Check the step against what its input's columns mean, and return what those of its output mean."""
        given = passed_on([self], columns)
        for path, info in columns.items():
            is_on_image = info.role not in (None, "image") and not passed_on([self], {path: info})
            if is_on_image and (info.role == LOST or self.needs(path.partition("/")[0], _always)):
                given.setdefault(path, ColumnInfo(role=LOST))
        return given

    def is_repeatable(self, types: Mapping[str, ColumnType]) -> bool:
        """Tell whether the same rows, with columns of these types, always give the same result."""
        return not self.functions

    def run(
        self, apply_to_each: Callable[[Iterator[Passing]], Iterator[Passing]], items: Iterator[Passing]
    ) -> Iterator[Passing]:
        """Pass a unit's batches through ``apply``. A step may first cut them as it needs."""
        return apply_to_each(items)

    @abstractmethod
    def apply(self, batch: Batch) -> Batch:
        """Do the step, or raise InvalidValueError if it fails on some of the rows."""

    def needs(self, column: str, afterwards: Needed) -> bool:
        """Tell whether a column has to be read, for this step or for what comes after it."""
        return afterwards(column)

    def names_for(self, column: str) -> list[str]:
        """Return the names under which a column is passed on as it is."""
        return [column]

    def made_of(self, column: str) -> list[str]:
        """Return the columns whose values may show in the one that it gives under this name."""
        return [column]

    def gives_from(self, column: str) -> list[str]:
        """Return the columns in which the values of one that it is given may show."""
        return self.names_for(column)

    def _require_whole(self, **least: int) -> None:
        """Refuse fields that are given, and are no whole numbers from their ``least`` on."""
        for name, bound in least.items():
            value = getattr(self, name)
            # A template is rendered as text.
            if isinstance(value, str) and value.strip().removeprefix("-").isdecimal():
                object.__setattr__(self, name, value := int(value))
            if (
                value is not None
                and not is_template(value)
                and not (type(value) is int and bound <= value < 2**31)
            ):
                what = "a whole number of 32 bits" if bound < 0 else f"a whole number from {bound} on"
                raise InvalidSpecError(f"{type(self).__name__}'s {name} must be {what}, not {value!r}.")

    def _require_names(self, *names: str) -> None:
        for name in names:
            if not (isinstance(value := getattr(self, name), str) and value):
                raise InvalidSpecError(
                    f"{type(self).__name__}'s {name} must be a column's name, not {value!r}."
                )


def needed_before(steps: Sequence[Step], afterwards: Needed | None, kept: Collection[str]) -> Needed:
    """Say which columns some steps need. The ``kept`` ones identify or divide the rows, so all steps do."""
    needed: Needed = afterwards or _always
    for step in reversed(steps):
        needed = partial(step.needs, afterwards=partial(_is_kept_or, needed, kept))
    return partial(_is_kept_or, needed, kept)


def passed_on(steps: Sequence[Step], by_path: Mapping[str, T]) -> dict[str, T]:
    """Follow what is known of some columns, or of fields within them, to their names after the steps."""
    known = dict(by_path)
    for step in steps:
        known = {name: value for path, value in known.items() for name in _paths_after(step, path)}
    return known


def _paths_after(step: Step, path: str) -> list[str]:
    column, slash, rest = path.partition("/")
    # A slash may also be part of a column's own name.
    return [*step.names_for(path), *(name + slash + rest for name in step.names_for(column))]


def _is_kept_or(needed: Needed, kept: Collection[str], column: str) -> bool:
    return column in kept or needed(column)


def _always(column: str) -> bool:
    return True
