"""The rules as users write them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import COLUMNS, TEXT, as_moment, as_names, require
from airflow_tfrecord.spec.templates import Templated, holds_template, is_template
from airflow_tfrecord.splitting.rule import Rule


@dataclass(frozen=True, repr=False)
class SplitBy(Templated):
    """Divides rows by the values in a column. A row that has none there is a bad record."""

    column: str | Sequence[str]

    templated_fields: ClassVar[tuple[str, ...]] = ("column",)

    def __post_init__(self) -> None:
        require(self, column=TEXT)

    @property
    def _splits(self) -> list[str]:
        """The splits that it names itself. If there are none, it needs ``ratios``."""
        return []

    @property
    def _rule(self) -> Rule:
        return Rule(type(self).__name__, as_names(self.column), self._values())

    def _values(self) -> dict[str, list[str]]:
        return {}


@dataclass(frozen=True, repr=False)
class ByGroup(SplitBy):
    """
    Divide by a hash of each row's group, so that a group stays whole, and stays put as the data grows.

    :param column: The column that names the group, or a list of columns that do so together.
    """

    def __post_init__(self) -> None:
        require(self, column=COLUMNS)


@dataclass(frozen=True, repr=False)
class Stratified(SplitBy):
    """
    Divide each class by the ratios, to within one row.

    :param column: The column that names the class.
    """


@dataclass(frozen=True, repr=False)
class ByColumn(SplitBy):
    """
    Divide by what a column says. A row with a value that is not listed is a bad record.

    :param values: Each split's values, as in ``{"train": ["tr"], "test": ["te", "dev"]}``.
    """

    _: KW_ONLY
    values: Mapping[str, Any]

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "values")

    def __post_init__(self) -> None:
        super().__post_init__()
        _make_dict(self, "values", '{"train": ["tr"], "test": ["te", "dev"]}')
        for split, values in self.values.items():
            listed = values if isinstance(values, list | tuple) else [values]
            if not listed or any(v is None or isinstance(v, Mapping | list | tuple | set) for v in listed):
                raise InvalidSpecError(
                    f'The values of "{split}" must be a list of single values, not {values!r}.'
                )

    @property
    def _splits(self) -> list[str]:
        return list(self.values)

    def _values(self) -> dict[str, list[str]]:
        return {
            split: list(map(str, values if isinstance(values, list | tuple) else [values]))
            for split, values in sorted(self.values.items())
        }


@dataclass(frozen=True, repr=False)
class ByTime(SplitBy):
    """
    Give each row to the split with the latest start that is not after its time. Earlier rows are left out.

    :param starts: Each split's start, as in ``{"train": None, "test": "2026-03-01"}``. None is the beginning
        of time, and a time without a zone is in UTC. For a column of integers, give integers.
    """

    _: KW_ONLY
    starts: Mapping[str, str | date | int | None]

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "starts")

    def __post_init__(self) -> None:
        super().__post_init__()
        _make_dict(self, "starts", '{"train": None, "test": "2026-03-01"}')
        if not holds_template(self.starts):
            starts = Counter(start and _comparable(start[0]) for start in map(tuple, self._values().values()))
            if len(starts) < len(self.starts):
                raise InvalidSpecError(f"Two splits have the same start, in {self.starts!r}.")

    @property
    def _splits(self) -> list[str]:
        return list(self.starts)

    def _values(self) -> dict[str, list[str]]:
        return {split: [] if start is None else [str(start)] for split, start in sorted(self.starts.items())}


def microseconds_of(start: str) -> int:
    """Read a start for a column of times."""
    return (as_moment("A split's start", start) - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def _comparable(start: str) -> int:
    return int(start) if start.removeprefix("-").isdecimal() else microseconds_of(start)


def _make_dict(rule: SplitBy, name: str, example: str) -> None:
    value = getattr(rule, name)
    if (
        not isinstance(value, Mapping)
        or not value
        or not all(isinstance(s, str) and not is_template(s) for s in value)
    ):
        raise InvalidSpecError(
            f"{name} must be a dict by the splits' names, such as {example}, not {value!r}."
        )
    object.__setattr__(rule, name, dict(value))
