"""The types as which steps see their columns. A day of digits does not make numbers of what was text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from airflow_tfrecord.schema.inference.evidence import TYPES
from airflow_tfrecord.schema.inference.infer import column_types
from airflow_tfrecord.schema.inference.keeping import has_values
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Leaf, Node


@dataclass(frozen=True)
class StepTypes:
    """Types the input of each segment of a build. The ``earlier`` types are those of the version before."""

    earlier: Mapping[str, str]
    _found: dict[str, set[str]] = field(default_factory=dict)

    @property
    def read_as(self) -> dict[str, str]:
        """The type of each column that had only one, for the next version."""
        return {name: min(kinds) for name, kinds in self._found.items() if len(kinds) == 1}

    def of(
        self, profile: Profile, declared: Mapping[str, str], is_used: Callable[[str], bool]
    ) -> dict[str, Node | str]:
        """Return each column's type, or why it has none."""
        types = column_types(profile, declared)
        spelled = {
            name: column
            for name, column in (profile.fields or {}).items()
            if _is_spelled(column) and is_used(name)
        }
        kept = {
            name: kind
            for name, column in spelled.items()
            if (kind := self.earlier.get(name)) and name not in declared and _holds(kind, column, types[name])
        }
        types = column_types(profile, {**kept, **declared}) if kept else types
        for name, column in spelled.items():
            if isinstance(leaf := types[name], Leaf) and (name in kept or has_values(column)):
                self._found.setdefault(name, set()).add(leaf.type)
        return types


def _is_spelled(column: Profile) -> bool:
    """Tell whether no value states its own type, as none does in a CSV file."""
    return (
        column.fields is None
        and column.item is None
        and column.single is None
        and column.proven.isdisjoint(TYPES)
    )


def _holds(kind: str, column: Profile, own: Node | str) -> bool:
    is_whole = isinstance(own, Leaf) and own.type == "int64"
    return kind == "text" or not has_values(column) or (kind == "float64" and is_whole)
