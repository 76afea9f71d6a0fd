"""A source, with its steps and the sources within it, as the one kind of plan that the stages run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import msgspec

from airflow_tfrecord import sources, steps
from airflow_tfrecord.pipeline.declarations import Declarations, columns_of, features_identity
from airflow_tfrecord.pipeline.query.naming import derivations, loses_names
from airflow_tfrecord.pipeline.query.syntax import parse
from airflow_tfrecord.pipeline.query.tables import AsTable
from airflow_tfrecord.pipeline.scan_unit import Encode
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.schema.privacy import EVERYTHING
from airflow_tfrecord.sources.base import Listing, ListingContext, Source, is_built_in
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.spec.limits import MAX_IMAGE_PIXELS, TURNED_QUALITY
from airflow_tfrecord.spec.parameters import plain_parameters
from airflow_tfrecord.spec.templates import refuse_templates
from airflow_tfrecord.staging.splits import splits_title
from airflow_tfrecord.steps.base import Step, passed_on
from airflow_tfrecord.steps.mix import Mix

# Stands for the split of rows that have none yet. No split can have this name.
UNDIVIDED = "all"


@dataclass(frozen=True)
class Plan:
    """
    Read the units of a ``listing``, or run the plans of its ``parts`` or ``tables``. Then do the ``steps``.

    :param splits: Those that its rows go to.
    :param part: Tells its rows from those of the other inputs. The first has the keys that it has on its own.
    :param lookups: The plan of each source that one of its steps reads, by that step's index.
    :param encode: What encodes its large files as they are scanned, if their schema could be guessed.
    """

    title: str
    splits: tuple[str, ...]
    source: Source
    listing: Listing
    parts: tuple[Plan, ...]
    steps: tuple[Step, ...]
    part: str
    tables: Mapping[str, Plan]
    lookups: Mapping[int, Plan]
    encode: Encode | None = None

    def walk(self) -> Iterator[Plan]:
        """Yield this plan, and all within it."""
        yield self
        for inner in (*self.parts, *self.tables.values(), *self.lookups.values()):
            yield from inner.walk()

    @property
    def inputs(self) -> list[Plan]:
        """The plans whose rows are its own, each with keys and columns of its own."""
        return [plan for part in self.parts for plan in part.inputs] or [self]

    @property
    def segments(self) -> list[tuple[Step, ...]]:
        """The steps that run in one go. What a function or a regrouping gives is scanned before the next."""
        ends = [at for at, step in enumerate(self.steps, 1) if step.functions or step.regrouper]
        ends += [edge for at, step in enumerate(self.steps) if step.chooses for edge in (at, at + 1)]
        edges = sorted({0, *ends, len(self.steps)})
        return [self.steps[start:stop] for start, stop in pairwise(edges)]

    @property
    def input_columns(self) -> Columns:
        if isinstance(self.source, sources.Query):
            # Only the columns' names are known so far, and the query may give any of them.
            return {
                path: info
                for name, table in reversed(list(self.tables.items()))
                for columns in table.output_columns
                for path, info in passed_on([AsTable(self.source.query, name, None)], columns).items()
            }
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
        is_ours = all(is_built_in(each) for plan in plans for each in (plan.source, *plan.steps))
        if self.source._functions or not is_ours or not all(u.files for p in plans for u in p.listing.units):
            return None
        return [
            [
                encoded([plan.source, plan.listing.snapshot, *(step.describe() for step in plan.steps)]),
                [plan.listing.units, plan.listing.notes, plan.listing.empty, plan.listing.private],
                plan.listing.reader and plan.listing.reader._describe(),
                features_identity(plan.listing.features),
            ]
            for plan in plans
        ]

    def private_outputs(self, named: Collection[str]) -> set[str]:
        """Name the columns that are made of private ones, which an input marks or which are ``named``."""
        inner = (*self.parts, *self.tables.values())
        names = {*named, *self.listing.private}.union(*(plan.private_outputs(named) for plan in inner))
        names = _closure(names, self._derivations)
        is_lost = bool(names and self.tables) and loses_names(parse(getattr(self.source, "query", "")))
        if is_lost or EVERYTHING in names:
            return {EVERYTHING}
        for step in self.steps:
            made = {new for name in names for new in step.gives_from(name.partition("/")[0])}
            names = {
                *passed_on([step], dict.fromkeys(names)),
                *(new for new in made if "/" not in new and not any(n.startswith(f"{new}/") for n in names)),
            }
        return names

    def origins_of(self, outputs: Collection[str]) -> set[str]:
        """Name, at every point of the plan, the columns that some ``outputs`` are made of."""
        names = set(outputs)
        for step in reversed(self.steps):
            names |= {old for name in names for old in step.made_of(name)}
        names = _closure(names, [(new, old) for old, new in self._derivations])
        return names.union(*(plan.origins_of(names) for plan in (*self.parts, *self.tables.values())))

    @property
    def _derivations(self) -> list[tuple[str, str]]:
        return derivations(parse(self.source.query)) if isinstance(self.source, sources.Query) else []

    def with_units(self, change: Callable[[str, list[Unit]], list[Unit]]) -> Plan:
        """Replace the units of each input by what a function makes of its title and them."""
        units = [] if self.parts or self.tables else change(self.title, self.listing.units)
        return replace(
            self,
            listing=msgspec.structs.replace(self.listing, units=units),
            parts=tuple(part.with_units(change) for part in self.parts),
            tables={name: table.with_units(change) for name, table in self.tables.items()},
            lookups={index: lookup.with_units(change) for index, lookup in self.lookups.items()},
        )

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
    _check(source)
    title = splits_title(context.splits)
    return _plan_of(source, source.listing(context), context, title, context.splits, ())


def _plan_of(
    source: Source,
    listing: Listing,
    context: ListingContext,
    title: str,
    splits: tuple[str, ...],
    place: tuple[int, ...],
) -> Plan:
    own: list[Step] = [steps.Map(function)] if (function := getattr(source, "map_batches", None)) else []
    if weights := getattr(source, "weights", None):
        own.append(Mix(weights, getattr(source, "total", None)))
    own += source.steps
    parts = tuple(
        _plan_of(*part, context, f"{title}, source {number}", splits, (*place, number))
        for number, part in enumerate(listing.parts, 1)
    )
    # Rows are divided only once they have come out of the query.
    tables = {
        name: _plan_of(*table, context, f"{title}, table {name}", (UNDIVIDED,) if splits[1:] else splits, ())
        for name, table in listing.tables.items()
    }
    beside = msgspec.structs.replace(context, is_only=False)
    lookups = {
        index: _plan_of(
            other, other.listing(beside), beside, f"{title}, input of step {index + 1}", (UNDIVIDED,), ()
        )
        for index, step in enumerate(own)
        if (other := step.lookup)
    }
    part = ".".join(map(str, place)) if set(place) - {1} else ""
    return Plan(title, splits, source, listing, parts, tuple(own), part, tables, lookups)


def _closure(names: set[str], pairs: list[tuple[str, str]]) -> set[str]:
    parts = {part for name in names for part in (name.lower(), *name.lower().split("/"))}
    more = {second for first, second in pairs if first.lower() in parts} - names
    return _closure(names | more, pairs) if more else names


def _check(source: Source) -> None:
    """A wrong step or query is refused even while the input is yet to come."""
    for inner in (*source._sources, *filter(None, (step.lookup for step in source.steps))):
        _check(inner)
    if isinstance(source, sources.Query):
        parse(source.query).check(list(source.tables), plain_parameters(source.parameters))
    refuse_templates("Concat", [getattr(source, name, None) for name in source._literal_fields])
    for step in source.steps:
        step.check()
