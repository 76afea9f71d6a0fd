"""``statistics.json``: for each split, what the values of each feature are like."""

from __future__ import annotations

from collections.abc import Collection

import msgspec

from airflow_tfrecord.schema.layout import is_within
from airflow_tfrecord.storage.checked import FORMAT

STATISTICS = "statistics.json"
# Longer text, which is never dictionary-encoded, is counted by its start.
TEXT_BYTES = 100

Value = str | int | float | bool


class Histogram(msgspec.Struct, frozen=True):
    """Bin ``i`` starts at ``(first + i) * 2 ** exponent``. On such a grid, any two can be merged exactly."""

    exponent: int
    first: int
    counts: list[int]

    def coarsened(self, exponent: int) -> Histogram:
        """Join neighbouring bins, until each is ``2 ** exponent`` wide."""
        shift = exponent - self.exponent
        first = self.first >> shift
        counts = [0] * (((self.first + len(self.counts) - 1) >> shift) - first + 1)
        for index, count in enumerate(self.counts, self.first):
            counts[(index >> shift) - first] += count
        return Histogram(exponent, first, counts)

    def at_most(self, bins: int) -> Histogram:
        return self if len(self.counts) <= bins else self.coarsened(self.exponent + 1).at_most(bins)

    @property
    def by_index(self) -> dict[int, int]:
        return dict(enumerate(self.counts, self.first))


class Numbers(msgspec.Struct, frozen=True):
    """
    Some finite numbers.

    :param magnitudes: Their counts on a logarithmic scale, which an outlier cannot flatten.
    """

    min: int | float
    max: int | float
    mean: float
    histogram: Histogram
    magnitudes: dict[int, int]


class Sketch(msgspec.Struct, frozen=True):
    """The lowest ``hashes`` of some values with their ``counts``, and the counts of all in ``bins``."""

    hashes: list[int]
    counts: list[int]
    bins: list[int]


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    A feature in one split.

    :param type: That of one value.
    :param count: Its values. A list or a tensor has many in each example.
    :param missing: The examples that lack it, or where it is NaN or an empty list.
    :param not_finite: The values that are infinite, or NaN in a list, which nothing else here counts.
    :param distinct: The number of distinct values, or None if there are too many to count.
    :param common: The most common values and their counts. Of a label, that is its classes' balance.
    :param rare: The same for the rest of a label's classes.
    :param sketch: Of text that has more values than are listed, enough to tell its drift.
    :param sizes: Of strings and images, their bytes.
    :param lengths: Of lists, their lengths.
    :param is_private: Whether all that would tell of its values is left out.
    """

    type: str
    count: int
    missing: int
    not_finite: int = 0
    distinct: int | None = None
    common: list[tuple[Value, int]] = []
    rare: list[tuple[Value, int]] = []
    numbers: Numbers | None = None
    sizes: Numbers | None = None
    lengths: Numbers | None = None
    sketch: Sketch | None = None
    is_private: bool = False

    def without_values(self) -> Feature:
        sizes, lengths = self.sizes, self.lengths
        return Feature(self.type, self.count, self.missing, sizes=sizes, lengths=lengths, is_private=True)

    @property
    def counts(self) -> dict[Value, int]:
        return dict(self.common + self.rare)

    @property
    def lists_every_value(self) -> bool:
        return not self.count or self.distinct == len(self.common) + len(self.rare)

    @property
    def is_counted_by_start(self) -> bool:
        return bool(self.type == "text" and self.common and self.sizes and self.sizes.max > TEXT_BYTES)


class SplitStatistics(msgspec.Struct, frozen=True):
    """The features by name. ``examples`` includes any that were then dropped for repeating a key."""

    examples: int
    features: dict[str, Feature]

    def hiding(self, private: Collection[str]) -> SplitStatistics:
        """Return it without the values of some columns."""
        features = {n: f.without_values() if is_within(n, private) else f for n, f in self.features.items()}
        return SplitStatistics(self.examples, features)

    def missing_share(self, name: str) -> float:
        return self.features[name].missing / self.examples


class Statistics(msgspec.Struct, frozen=True, kw_only=True):
    """The whole file."""

    format: int = FORMAT
    splits: dict[str, SplitStatistics]
