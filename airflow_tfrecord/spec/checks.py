"""What a version has to satisfy before it is published."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import BY_NAME, COLUMNS, as_names
from airflow_tfrecord.spec.templates import Templated, holds_template, is_template

Limit = float | str | Mapping[str, float | str] | None

BY_SPLIT = ("min_examples", "max_size_change")
BY_FEATURE = ("max_missing", "max_missing_increase", "max_drift")


@dataclass(frozen=True, kw_only=True, repr=False)
class Checks(Templated):
    """
    Limits, each of them one number for all, or a dict with one for some splits or features.

    "Before" is the highest version below this one. Where there is none, such a check passes.
    In Airflow, a number or ``stable_schema`` may be a template. A limit that comes out as None is lifted.

    :param min_examples: The fewest examples in a split.
    :param max_size_change: By what share a split's number of examples may differ from before: 0.2 is a fifth.
    :param max_missing: The greatest share of examples that may lack a feature.
    :param max_missing_increase: By how much that share may have grown since before.
    :param max_drift: How far a feature's distribution may be from before, between 0 and 1.
    :param stable_schema: No split or feature may be removed, or change its type.
    :param disjoint_splits: No key may be in two splits or, with a list of columns, no combination of their
        values.
    """

    min_examples: int | str | Mapping[str, int | str] | None = None
    max_size_change: Limit = None
    max_missing: Limit = None
    max_missing_increase: Limit = None
    max_drift: Limit = None
    stable_schema: bool | str = False
    disjoint_splits: bool | Sequence[str] = False

    templated_fields: ClassVar[tuple[str, ...]] = (*BY_SPLIT, *BY_FEATURE, "stable_schema")
    _literal_fields: ClassVar[tuple[str, ...]] = templated_fields

    def __post_init__(self) -> None:
        for name in (*BY_SPLIT, *BY_FEATURE):
            if isinstance(limit := getattr(self, name), Mapping) and BY_NAME.fits(limit):
                limit = {key: _limit(name, value) for key, value in limit.items() if value is not None}
            elif limit is not None:
                limit = _limit(name, limit)
            object.__setattr__(self, name, limit)
        if not isinstance(self.stable_schema, bool) and not is_template(self.stable_schema):
            raise InvalidSpecError(
                f"The check stable_schema must be True or False, not {self.stable_schema!r}."
            )
        if not isinstance(self.disjoint_splits, bool):
            if not COLUMNS.fits(self.disjoint_splits) or holds_template(self.disjoint_splits):
                raise InvalidSpecError(
                    "The check disjoint_splits must be True or False, or a list of columns."
                )
            object.__setattr__(self, "disjoint_splits", as_names(self.disjoint_splits))


def _limit(check: str, value: Any) -> Any:
    if is_template(value):
        return value
    most = 1 if check in BY_FEATURE else math.inf
    is_number = type(value) is int or (isinstance(value, float) and check != "min_examples")
    if not is_number or not 0 <= value <= most or value == math.inf:
        wanted = "a share from 0 to 1" if most == 1 else "a number of at least 0"
        raise InvalidSpecError(f"The check {check} must be {wanted}, not {value!r}.")
    # NumPy's numbers cannot be stored as JSON.
    return int(value) if check == "min_examples" else float(value)
