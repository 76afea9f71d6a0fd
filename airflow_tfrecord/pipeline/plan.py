"""A source, with its steps and the sources within it, as the one kind of plan that the stages run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import msgspec

from airflow_tfrecord import sources, steps
from airflow_tfrecord.pipeline.declarations import Declarations, columns_of, features_identity
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.sources.base import Listing, ListingContext, Source
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.spec.limits import MAX_IMAGE_PIXELS, TURNED_QUALITY
from airflow_tfrecord.staging.splits import splits_title
from airflow_tfrecord.steps.base import Step


@dataclass(frozen=True)
class Plan:
    """
    Read the units of a ``listing``, or else run the plans of some ``parts``, and then do the ``steps``.

    :param splits: Those that its rows go to.
    :param part: Tells its rows from those of the other inputs. The first has the keys that it has on its own.
    """

    title: str
    splits: tuple[str, ...]
    source: Source
    listing: Listing
    parts: tuple[Plan, ...]
    steps: tuple[Step, ...]
    part: str

    def walk(self) -> Iterator[Plan]:
        """Yield this plan, and all within it."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def inputs(self) -> list[Plan]:
        return [plan for plan in self.walk() if not plan.parts]

    @property
    def segments(self) -> list[tuple[Step, ...]]:
        """The steps that run in one go. What a function or a regrouping gives is scanned before the next."""
        ends = [at for at, step in enumerate(self.steps, 1) if step.functions or step.regrouper]
        edges = sorted({0, *ends, len(self.steps)})
        return [self.steps[start:stop] for start, stop in pairwise(edges)]

    @property
    def input_columns(self) -> Columns:
        features = {**self.source.default_features, **self.listing.features}
        return columns_of(features, [*self.source.default_features, *self.listing.encoded])

    @property
    def output_columns(self) -> list[Columns]:
        """What the listings show of the columns after the steps, for each of the ``inputs``."""
        found = [each for part in self.parts for each in part.output_columns] or [self.input_columns]
        for step in self.steps:
            found = list(map(step.bind, found))
        return found

    @property
    def identity(self) -> object | None:
        """All that decides its rows, unless users' code or a database has a say."""
        plans = list(self.walk())
        kinds = [(sources, type(p.source)) for p in plans] + [
            (steps, type(s)) for p in plans for s in p.steps
        ]
        is_ours = all(kind is getattr(module, kind.__name__, None) for module, kind in kinds)
        if self.source._functions or not is_ours or not all(unit.files for unit in self.listing.units):
            return None
        return [
            [
                encoded([plan.source, plan.listing.snapshot, *(step.describe() for step in plan.steps)]),
                [plan.listing.units, plan.listing.notes, plan.listing.empty],
                plan.listing.reader and plan.listing.reader._describe(),
                features_identity(plan.listing.features),
            ]
            for plan in plans
        ]

    def with_units(self, change: Callable[[str, list[Unit]], list[Unit]]) -> Plan:
        """Replace the units of each input by what a function makes of its title and them."""
        if self.parts:
            return replace(self, parts=tuple(part.with_units(change) for part in self.parts))
        units = change(self.title, self.listing.units)
        return replace(self, listing=msgspec.structs.replace(self.listing, units=units))

    def with_turning(self, declarations: Declarations) -> Plan:
        """Add the steps by which declared boxes and masks turn with an image that is stored upright."""
        if set(declarations.roles.values()) <= {"image"}:
            return self
        resized = {
            path for columns in self.output_columns for path, info in columns.items() if info.is_resized
        }
        turning = [
            steps.Resize(name, max_side=MAX_IMAGE_PIXELS, quality=TURNED_QUALITY)
            for name, layout in declarations.layouts.items()
            if layout == "image" and "/" not in name and name not in resized
        ]
        return replace(self, steps=(*self.steps, *turning))


def compile_source(source: Source, context: ListingContext) -> Plan:
    """List a source, and return its plan."""

    def plan_of(source: Source, listing: Listing, place: tuple[int, ...]) -> Plan:
        title = ", source ".join([splits_title(context.splits), *map(str, place)])
        parts = tuple(plan_of(*part, (*place, number)) for number, part in enumerate(listing.parts, 1))
        leading = [steps.Map(function)] if (function := getattr(source, "map_batches", None)) else []
        part = ".".join(map(str, place)) if set(place) - {1} else ""
        return Plan(title, context.splits, source, listing, parts, (*leading, *source.steps), part)

    for step in _steps_within(source):
        step.check()
    return plan_of(source, source.listing(context), ())


def _steps_within(source: Source) -> list[Step]:
    """A wrong step is refused even while the input is yet to come."""
    return [
        *(step for inner in getattr(source, "sources", ()) for step in _steps_within(inner)),
        *source.steps,
    ]
