"""Examples from Beam's own transforms."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Listing, ListingContext, Source
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.templates import is_template

PCOLLECTION = Unit("the PCollection", is_unordered=True)


@dataclass(frozen=True, kw_only=True, repr=False)
class Collected(Source):
    """The elements of a PCollection, which the pipeline that has it keeps in the spool."""

    yields_objects: ClassVar[bool] = True
    is_ordered: ClassVar[bool] = False
    _is_repeatable: ClassVar[bool] = False

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        return Listing([PCOLLECTION])


@dataclass(frozen=True, repr=False)
class Beam(Collected):
    """
    A Beam ``PTransform`` that starts a pipeline and yields ``(key, example)``.

    :param transform: The transform, or a function that returns it, which keeps Beam out of the DAG's parsing.
    :param args: The function's arguments.
    """

    transform: Any = field(repr=False)
    _: KW_ONLY
    args: Sequence[Any] = field(default=(), repr=False)

    templated_fields: ClassVar[tuple[str, ...]] = ("args",)
    _is_repeatable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._is_transform and not callable(self.transform):
            raise InvalidSpecError(
                f"Give a PTransform, or a function that returns one, not {self.transform!r}."
            )
        if not is_template(self.args) and (
            not isinstance(self.args, list | tuple) or (self.args and self._is_transform)
        ):
            raise InvalidSpecError(
                "args must be a list, with the arguments of a function that returns the transform."
            )

    @property
    def user_function(self) -> Callable[..., Any]:
        return self.transform.expand if self._is_transform else self.transform

    def made(self) -> Any:
        """Return the transform, as a copy, because applying one ties it to its pipeline."""
        return copy.deepcopy(self.transform) if self._is_transform else self.transform(*self.args)

    @property
    def _is_transform(self) -> bool:
        return hasattr(self.transform, "expand")
