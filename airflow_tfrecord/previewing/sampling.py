"""Making a plan read a few rows from all over its input, and working out how many there are in all."""

import dataclasses
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np
from msgspec.structs import replace

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.sources.base import Encoders, Needed, Reader
from airflow_tfrecord.sources.batching import most_examples
from airflow_tfrecord.sources.beam import Collected
from airflow_tfrecord.sources.files.opening import codec_of
from airflow_tfrecord.sources.rows import Read, Rows
from airflow_tfrecord.sources.sizes import UNIT_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.balance import Balance
from airflow_tfrecord.steps.mix import Mix

T = TypeVar("T")

_MOST_UNITS = 16
# Samples of two tables have few rows in common, so a query and a benchmark get larger ones.
_MORE_FOR_A_TABLE = 100
_LEAST_OF_AN_INPUT = 20
_READ_WHOLE_BYTES = UNIT_BYTES * 5 // 4


@dataclass
class _Seen:
    """The rows that were read of a unit, those ``taken`` of them, and about their size in its file."""

    rows: int = 0
    taken: int = 0
    size: int = 0
    is_all: bool = False


@dataclass(frozen=True)
class _Sampler(Reader):
    """
    Takes rows of each unit in proportion to its size, spread over its first batches.

    :param listed: All units of the input, and not only those that it is given.
    """

    inner: Reader
    listed: Sequence[Unit]
    rows_per_byte: float
    seen: dict[tuple[str, int], tuple[Unit, _Seen]] = field(default_factory=dict)

    @property
    def yields_objects(self) -> bool:  # type: ignore[override]
        return self.inner.yields_objects

    def _narrowed(self, needed: Needed) -> Self:
        return dataclasses.replace(self, inner=self.inner._narrowed(needed))

    def _changing(self, change: Callable[[Any], Any]) -> Self:
        return dataclasses.replace(self, inner=self.inner._changing(change))

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        # One unit is read to its end, to learn how many rows its size stands for.
        counts_all = (
            not self.seen and not self.yields_objects and (unit.size or math.inf) <= _READ_WHOLE_BYTES
        )
        self.seen[unit.name, unit.start] = unit, (seen := _Seen())
        quota = len(unit.files) if unit.row_per_file else max(1, round(self.rows_per_byte * (unit.size or 1)))
        for item in self._items(unit, encoders, quota):
            wanted = quota - seen.taken
            if not isinstance(item, Rows):
                yield from [item] * (wanted > 0)
                continue
            if not wanted and not counts_all:
                return
            seen.size += 0 if counts_all else _size_in_file(item, unit)
            seen.rows, seen.taken = seen.rows + len(item), seen.taken + min(wanted, len(item))
            yield from [item.take(np.array(spread(range(len(item)), wanted), np.intp))] * (wanted > 0)
        seen.is_all = not self.yields_objects or seen.rows <= quota

    def _items(self, whole: Unit, encoders: Encoders, quota: int) -> Iterator[Read]:
        for unit in self.inner._divided(whole):
            with most_examples(quota + 1 if self.yields_objects else None):
                yield from self.inner.read(unit, encoders)

    @property
    def taken(self) -> int:
        return sum(seen.taken for _, seen in self.seen.values())

    @property
    def total(self) -> float | None:
        """About how many rows the input has, if anything shows that."""
        found = list(self.seen.values())
        if all(unit.row_per_file for unit in self.listed):
            return sum(len(unit.files) for unit in self.listed)
        whole = [(unit.size or 1, seen.rows) for unit, seen in found if seen.is_all]
        if len(whole) < len(found) and any(unit.size is None for unit in self.listed):
            return None
        known = whole or [(seen.size, seen.rows) for _, seen in found]
        per_byte = sum(rows for _, rows in known) / max(1, sum(size for size, _ in known))
        return per_byte * sum(unit.size or 1 for unit in self.listed)


def sampled(plan: Plan, rows: int) -> Plan:
    """Return a plan that reads about so many rows."""
    reader = plan.listing.reader or plan.source._for_workers()
    if isinstance(reader, Collected):
        raise InvalidSpecError(f"{plan.title} comes from a Beam pipeline, which cannot be sampled.")
    sizes = [sum(u.size or 0 for each in part.walk() for u in each.listing.units) for part in plan.parts]
    shares = getattr(plan.source, "weights", None) or (sizes if all(sizes) else [1] * len(sizes))
    listing, more = plan.listing, rows * _MORE_FOR_A_TABLE
    if not plan.parts and not plan.tables:
        units = _chosen(listing.units, rows)
        rows_per_byte = rows / max(1, sum(unit.size or 1 for unit in units))
        listing = replace(listing, units=units, reader=_Sampler(reader, listing.units, rows_per_byte))
    return dataclasses.replace(
        plan,
        listing=listing,
        steps=tuple(dataclasses.replace(s, total=None) if isinstance(s, Mix) else s for s in plan.steps),
        parts=tuple(
            sampled(part, max(_LEAST_OF_AN_INPUT, round(rows * share / sum(shares))))
            for part, share in zip(plan.parts, shares, strict=True)
        ),
        tables={name: sampled(table, more) for name, table in plan.tables.items()},
        lookups={index: sampled(lookup, more) for index, lookup in plan.lookups.items()},
    )


def scale_of(plan: Plan) -> float | None:
    """Return how many rows each one of a sampled plan stands for, once that has run, if that can be said."""
    samplers = [each.listing.reader for each in plan.walk() if isinstance(each.listing.reader, _Sampler)]
    is_whole = all(own.total is not None and round(own.total) == own.taken for own in samplers)
    if any(getattr(each.source, "total", None) for each in plan.walk()):
        return None
    if is_whole or any(
        each.tables or any(isinstance(s, Mix | Balance) for s in each.steps) for each in plan.walk()
    ):
        return 1 if is_whole else None
    own = [each.listing.reader for each in plan.inputs if isinstance(each.listing.reader, _Sampler)]
    totals = [total for sampler in own if (total := sampler.total) is not None]
    return sum(totals) / max(1, sum(sampler.taken for sampler in own)) if len(totals) == len(own) else None


def starts_within_a_file(plan: Plan) -> bool:
    """Tell whether some rows of a sampled plan do not have the numbers that they have in their files."""
    return any(unit.start and unit.root for each in plan.walk() for unit in each.listing.units)


def spread(items: Sequence[T], count: int) -> list[T]:
    """Take the first item, the last, and others between them at even distances."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def _chosen(units: list[Unit], rows: int) -> list[Unit]:
    if not units or not units[0].row_per_file:
        return [replace(unit, dividing_cost=0) for unit in spread(units, min(rows, _MOST_UNITS))]
    kept: dict[int, list[int]] = {}
    for number, at in spread(
        [(n, at) for n, unit in enumerate(units) for at in range(len(unit.files))], rows
    ):
        kept.setdefault(number, []).append(at)
    return [
        replace(
            unit := units[number],
            files=tuple(unit.files[at] for at in own),
            detail=unit.detail and [unit.detail[at] for at in own],
        )
        for number, own in kept.items()
    ]


def _size_in_file(rows: Rows, unit: Unit) -> int:
    """Text takes about its characters and a separator, where Arrow has four bytes beside them."""
    if codec_of(unit.name):
        buffers = (own for column in rows.batch.columns for own in column.buffers()[-1:] if own)
        return sum(len(zlib.compress(buffer, 1)) for buffer in buffers)
    return rows.batch.nbytes - 3 * len(rows) * sum(map(arrays.is_text, rows.batch.schema.types))
