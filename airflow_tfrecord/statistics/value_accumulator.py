"""
Accumulators of values, from which statistics are made.

Whatever an accumulator keeps follows from the values alone, and not from their order or from how they were
cut. So the statistics are the same with and without a cache, and on any runner.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.records import dictionary
from airflow_tfrecord.statistics import accumulators, sketch
from airflow_tfrecord.statistics.model import Histogram, Numbers, Sketch

_BINS = 256
# Of a float32, this leaves the sign, the exponent and five more bits: 32 bins for each doubling.
_MAGNITUDE_SHIFT, _MAGNITUDES = 18, 1 << 14
_CHUNK = 1 << 18
_MOST_PARTS, _PROBE, _STRINGS_PROBE = 16, 64, 1024
# Every float32 is a whole number once it is multiplied by two to this power.
_FLOAT32_SCALE = 149


class Binned(msgspec.Struct, frozen=True):
    """Numbers that are too many to keep. ``total`` is their exact sum, as a fraction."""

    low: int | float
    high: int | float
    total: str
    histogram: Histogram
    magnitudes: dict[int, int]

    def as_numbers(self) -> Numbers:
        mean = float(Fraction(self.total) / sum(self.histogram.counts))
        return Numbers(self.low, self.high, mean, self.histogram, dict(sorted(self.magnitudes.items())))


class Saved(msgspec.Struct, frozen=True):
    """An accumulator between two processes."""

    counts: bytes | None
    binned: Binned | None
    is_full: bool
    sketch: Sketch | None


@dataclass
class ValueAccumulator:
    """
    Counts each distinct value until there are more than ``most``, and then only bins or sketches them.

    Ids and free text seldom repeat, and nearly always end in a sketch. So they are only listed, until their
    hashes have shown whether they are few enough to count.
    """

    most: int
    is_full: bool = False
    _counts: list[pa.Table] = field(default_factory=list)
    _is_settled: bool = True
    _binned: list[Binned] = field(default_factory=list)
    _sketches: list[Sketch] = field(default_factory=list)

    def add(self, values: Any) -> None:
        """Take in finite numbers from NumPy, or strings from Arrow, which may be dictionary-encoded."""
        if len(values) == 0:
            return
        self._is_settled = False
        if isinstance(values, np.ndarray):
            self._add_numbers(values)
        elif dictionary.is_encoded(values) or _repeats(values):
            self._counts.append(_counted(values))
        else:
            self._counts.append(pa.table({"x": values, "count": np.ones(len(values), np.int64)}))
        # Bins are merged at once, as a part is hundreds of objects in each of maybe thousands of columns.
        if (
            self.is_full
            or len(self._counts) > _MOST_PARTS
            or self._listed > self.most * len(self._counts[:4])
        ):
            self._settle()

    def take_in(self, others: Sequence[Saved]) -> None:
        self._counts += [accumulators.from_bytes(other.counts) for other in others if other.counts]
        self._binned += [other.binned for other in others if other.binned]
        self._sketches += [other.sketch for other in others if other.sketch]
        self.is_full |= any(other.is_full for other in others)
        self._is_settled = False
        self._settle()

    def saved(self) -> Saved:
        if self.is_full or self._listed > self.most or not self._has_rare_strings:
            self._settle()
        # Hashed by the many workers, and not by the one that adds up their lists.
        tables = (
            list(map(_hashed, self._counts)) if self._has_rare_strings else list(map(_unhashed, self._counts))
        )
        counts = accumulators.to_bytes(pa.concat_tables(tables)) if tables else None
        return Saved(counts, next(iter(self._binned), None), self.is_full, next(iter(self._sketches), None))

    @property
    def distinct(self) -> int | None:
        self._settle()
        return None if self.is_full else sum(map(len, self._counts))

    def most_common(self, count: int) -> list[tuple[Any, int]]:
        self._settle()
        if not self._counts:
            return []
        top = self._counts[0].sort_by([("count", "descending"), ("x", "ascending")])[:count]
        return list(zip(top["x"].to_pylist(), top["count"].to_pylist(), strict=True))

    def numbers(self) -> Numbers | None:
        self._settle()
        binned = self._binned or list(map(_binned_counts, self._counts))
        return binned[0].as_numbers() if binned else None

    def sketch(self) -> Sketch | None:
        self._settle()
        return _sketched(self._counts)[0] if self._counts else next(iter(self._sketches), None)

    @property
    def _listed(self) -> int:
        return sum(map(len, self._counts))

    @property
    def _has_strings(self) -> bool:
        return bool(self._counts) and pa.types.is_large_binary(self._counts[0]["x"].type)

    @property
    def _has_rare_strings(self) -> bool:
        return self._has_strings and sum(t["count"].to_numpy().sum() for t in self._counts) < 2 * self._listed

    def _add_numbers(self, values: NDArray[Any]) -> None:
        # A look at the first few spares counting a column in which all values differ.
        enough = self.most + self.most // 8 + 1
        if not self.is_full and len(values) > 2 * enough and _all_differ(values[:_PROBE]):
            self.is_full = len(_counted(values[:enough])) > self.most
        if self.is_full:
            self._binned += [_binned(values[at : at + _CHUNK]) for at in range(0, len(values), _CHUNK)]
        else:
            self._counts.append(_counted(values))

    def _settle(self) -> None:
        """Leave one table in which no value repeats or, if it is full, one set of bins or one sketch."""
        if self._is_settled:
            return
        if not self.is_full and self._listed > self.most and self._has_rare_strings:
            found, distinct = _sketched(self._counts)
            if distinct > self.most:
                self._sketches, self._counts, self.is_full = [found], [], True
        if not self.is_full and (self._counts[1:] or self._has_strings):
            self._counts = [accumulators.merge(list(map(_unhashed, self._counts)))]
        if self._counts and (self.is_full or self._listed > self.most):
            if self._has_strings:
                self._sketches.append(_sketched(self._counts)[0])
            else:
                self._binned += map(_binned_counts, self._counts)
            self._counts, self.is_full = [], True
        if self._binned[1:]:
            self._binned = [_merged(self._binned)]
        if self._sketches[1:]:
            self._sketches = [sketch.merged(self._sketches)]
        self._is_settled = True


def _repeats(strings: Any) -> bool:
    some = strings[:_STRINGS_PROBE]
    return len(_counted(some)) < 0.95 * len(some)


def _all_differ(values: Any) -> bool:
    return len(_counted(values)) == len(values)


def _counted(values: Any) -> pa.Table:
    if isinstance(values, np.ndarray) and values.dtype == np.int64:
        low = int(values.min())
        if int(values.max()) - low < 4 * len(values):
            # Several times faster than hashing.
            counts = np.bincount(values - low)
            found = np.flatnonzero(counts)
            return pa.table({"x": found + low, "count": counts[found]})
    return pa.table(dictionary.counted(values), ["x", "count"])


def _sketched(tables: Sequence[pa.Table]) -> tuple[Sketch, int]:
    table = pa.concat_tables(map(_hashed, tables))
    return sketch.sketch_and_distinct(table["hash"].to_numpy(), table["count"].to_numpy())


def _hashed(table: pa.Table) -> pa.Table:
    if "hash" in table.column_names:
        return table
    return table.append_column("hash", pa.chunked_array(map(sketch.hashes_of, table["x"].chunks), pa.int64()))


def _unhashed(table: pa.Table) -> pa.Table:
    return table.select(["x", "count"])


def _binned_counts(table: pa.Table) -> Binned:
    return _binned(table["x"].to_numpy(), table["count"].to_numpy())


def _binned(values: NDArray[Any], counts: NDArray[np.int64] | None = None) -> Binned:
    low, high = values.min().item(), values.max().item()
    exponent, first = _grid(low, high)
    if values.dtype.kind == "f":
        indexes = np.floor(np.ldexp(values, -exponent, dtype=np.float64)).astype(np.int64)
    else:
        indexes = (values >> values.dtype.type(exponent)).view(np.int64)
    linear = np.bincount(indexes - np.int64(first - (first >= 2**63) * 2**64), counts).astype(np.int64)
    with np.errstate(over="ignore"):
        scales = (values.astype(np.float32, copy=False).view(np.uint32) >> _MAGNITUDE_SHIFT).astype(np.intp)
    found = np.bincount(scales, counts).astype(np.int64)
    half = _MAGNITUDES // 2
    used = np.flatnonzero(found != 0)
    magnitudes = dict(
        zip(np.where(used < half, used, half - 1 - used).tolist(), found[used].tolist(), strict=True)
    )
    total = _total(values, counts, scales)
    return Binned(low, high, str(total), Histogram(exponent, first, linear.tolist()), magnitudes)


def _total(values: NDArray[Any], counts: NDArray[np.int64] | None, scales: NDArray[np.intp]) -> Fraction:
    if values.dtype == np.float32 and (counts is None or counts.sum() < 1 << 29):
        # So few with one exponent add up exactly in 64 bits.
        sums = np.bincount(scales, values if counts is None else values.astype(np.float64) * counts)
        return Fraction(
            sum(map(int, np.ldexp(sums[sums != 0], _FLOAT32_SCALE).tolist())), 1 << _FLOAT32_SCALE
        )
    if counts is not None:
        exact = values.tolist() if values.dtype.kind != "f" else map(Fraction, values.tolist())
        return Fraction(sum(value * count for value, count in zip(exact, counts.tolist(), strict=True)))
    if values.dtype.kind != "f":
        return Fraction((int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum()))
    return accumulators.totals(accumulators.accumulate("sums", {"weight": values}), [])[()][1]


def _grid(low: float, high: float) -> tuple[int, int]:
    """Return the exponent of the finest grid with few enough bins for a range, and the first bin."""
    exponent = 0 if isinstance(low, int) else max(-1074, math.frexp(max(-low, high) or 5e-324)[1] - 53)
    if high > low:
        exponent = max(exponent, math.frexp(min(high - low, sys.float_info.max))[1] - 10)
    while _bin_of(high, exponent) - _bin_of(low, exponent) >= _BINS:
        exponent += 1
    return exponent, _bin_of(low, exponent)


def _bin_of(value: float, exponent: int) -> int:
    numerator, denominator = value.as_integer_ratio()
    return (numerator << max(0, -exponent)) // (denominator << max(0, exponent))


def _merged(parts: Sequence[Binned]) -> Binned:
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    exponent, first = _grid(low, high)
    linear = np.zeros(_bin_of(high, exponent) - first + 1, np.int64)
    magnitudes = np.zeros(_MAGNITUDES, np.int64)
    for part in parts:
        own = part.histogram if part.histogram.exponent == exponent else part.histogram.coarsened(exponent)
        linear[own.first - first :][: len(own.counts)] += own.counts
        scales, counts = (np.fromiter(each, np.int64) for each in (part.magnitudes, part.magnitudes.values()))
        magnitudes[scales + _MAGNITUDES // 2] += counts
    used = np.flatnonzero(magnitudes != 0)
    found = dict(zip((used - _MAGNITUDES // 2).tolist(), magnitudes[used].tolist(), strict=True))
    histogram = Histogram(exponent, first, linear.tolist())
    return Binned(low, high, str(sum(Fraction(part.total) for part in parts)), histogram, found)
