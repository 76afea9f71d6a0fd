"""What a version has to satisfy before it is published."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import COLUMNS, as_names

Limit = float | Mapping[str, float] | None


@dataclass(frozen=True, kw_only=True)
class Checks:
    """
    Limits, each of them one number for all, or a dict with one for some splits or features.

    "Before" is the highest version below this one. Where there is none, such a check passes.

    :param min_examples: The fewest examples in a split.
    :param max_size_change: By what share a split's number of examples may differ from before: 0.2 is a fifth.
    :param max_missing: The greatest share of examples that may lack a feature.
    :param max_missing_increase: By how much that share may have grown since before.
    :param max_drift: How far a feature's distribution may be from before, between 0 and 1.
    :param stable_schema: No split or feature may be removed, or change its type.
    :param disjoint_splits: No key may be in two splits or, with a list of columns, no combination of their
        values.
    """

    min_examples: int | Mapping[str, int] | None = None
    max_size_change: Limit = None
    max_missing: Limit = None
    max_missing_increase: Limit = None
    max_drift: Limit = None
    stable_schema: bool = False
    disjoint_splits: bool | Sequence[str] = False

    def __post_init__(self) -> None:
        for name in (*BY_SPLIT, *BY_FEATURE):
            limit, most = getattr(self, name), 1 if name in BY_FEATURE else math.inf
            for value in limit.values() if isinstance(limit, Mapping) else [] if limit is None else [limit]:
                is_number = type(value) is int or (isinstance(value, float) and name != "min_examples")
                if not is_number or not 0 <= value <= most or value == math.inf:
                    wanted = "a share from 0 to 1" if most == 1 else "a number of at least 0"
                    raise InvalidSpecError(f"The check {name} must be {wanted}, not {value!r}.")
            # NumPy's numbers cannot be stored as JSON.
            plain = int if name == "min_examples" else float
            if limit is not None:
                object.__setattr__(
                    self,
                    name,
                    {k: plain(v) for k, v in limit.items()} if isinstance(limit, Mapping) else plain(limit),
                )
        if not isinstance(self.stable_schema, bool):
            raise InvalidSpecError("The check stable_schema must be True or False.")
        if not isinstance(self.disjoint_splits, bool):
            if not COLUMNS.fits(self.disjoint_splits):
                raise InvalidSpecError(
                    "The check disjoint_splits must be True or False, or a list of columns."
                )
            object.__setattr__(self, "disjoint_splits", as_names(self.disjoint_splits))


BY_SPLIT = ("min_examples", "max_size_change")
BY_FEATURE = ("max_missing", "max_missing_increase", "max_drift")
