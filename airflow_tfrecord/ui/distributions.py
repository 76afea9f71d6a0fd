"""A feature's statistics in one or two versions, laid out on the same bins or categories."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from airflow_tfrecord.schema.layout import TIME_UNITS
from airflow_tfrecord.statistics import display
from airflow_tfrecord.statistics.model import TEXT_BYTES, Feature, Histogram, Numbers, Value
from airflow_tfrecord.ui.charts import Distribution, Tick, ticks_between

_MOST_BINS = 32
_MOST_CATEGORIES = 6


def distributions_of(features: Sequence[Feature]) -> list[Distribution]:
    """Lay out the numbers, or else the common values, or else the sizes. Then the lengths of any lists."""
    filled = [feature for feature in features if feature.count > feature.not_finite]
    found = []
    if any(feature.numbers for feature in filled):
        if all(feature.numbers for feature in filled):
            found.append(_binned("Values", [feature.numbers for feature in features], filled[-1].type))
    elif any(map(display.has_common_values, filled)) and all(feature.common for feature in filled):
        found.append(_categories(features))
    elif filled and all(feature.sizes for feature in filled):
        found.append(_binned("Bytes in a value", [feature.sizes for feature in features]))
    if all(feature.lengths for feature in features):
        found.append(_binned("Items in a list", [feature.lengths for feature in features]))
    return found


def approximations(feature: Feature, dropped: int) -> list[str]:
    """Say in what ways a feature's figures are not those of the stored examples."""
    return [
        *[f"Texts are told apart by their first {TEXT_BYTES} bytes."] * feature.is_counted_by_start,
        *[f"The figures include dropped duplicates: {dropped:,}."] * (dropped > 0),
    ]


def _categories(features: Sequence[Feature]) -> Distribution:
    """Take the most common values of one version, or those whose shares differ most in two."""
    counts = [feature.counts for feature in features]

    def interest(value: Value) -> tuple[float, float]:
        shares = [own.get(value, 0) / (f.count or 1) for own, f in zip(counts, features, strict=True)]
        is_known = all(value in own or f.lists_every_value for own, f in zip(counts, features, strict=True))
        return (max(shares) - min(shares)) * is_known, max(shares)

    labels = {value: display.category(value, feature) for feature in features for value in feature.counts}
    chosen = sorted(labels, key=interest, reverse=True)[:_MOST_CATEGORIES]
    return Distribution(
        "Largest changes" if features[1:] else "Most common",
        [labels[value] for value in chosen],
        [
            [own.get(value, 0 if feature.lists_every_value else None) for value in chosen]
            for own, feature in zip(counts, features, strict=True)
        ],
        [feature.count for feature in features],
        [],
    )


def _binned(title: str, versions: Sequence[Numbers | None], kind: str = "") -> Distribution:
    filled = list(filter(None, versions))
    exponent, indexes = _grid([numbers.histogram for numbers in filled])
    found = [each.histogram.coarsened(exponent).by_index if each else {} for each in versions]
    is_whole = all(isinstance(numbers.min, int) for numbers in filled)
    edges = [_edge(index, exponent, is_whole) for index in (*indexes, indexes.stop)]
    start, stop = (index * Fraction(2) ** exponent for index in (indexes.start, indexes.stop))
    texts = display.numbers(edges, kind, briefly=True)
    if len({end for numbers in filled for end in (numbers.min, numbers.max)}) == 1:
        labels = display.numbers([filled[0].min], kind)
        ticks = [Tick(0.5, labels[0])]
    elif is_whole and exponent == 0:
        labels = texts[:-1]
        ticks = ticks_between(start - Fraction(1, 2), stop - Fraction(1, 2), kind, is_whole=True)
    else:
        is_plain = is_whole and kind not in TIME_UNITS
        ends = [str(edge - 1) for edge in edges[1:]] if is_plain else texts[1:]
        labels = [f"{low} to {high}" for low, high in zip(texts, ends, strict=False)]
        ticks = ticks_between(start, stop, kind, is_whole=is_whole)
    counts: list[list[int | None]] = [[own.get(index, 0) for index in indexes] for own in found]
    return Distribution(title, labels, counts, [sum(own.values()) for own in found], ticks)


def _grid(histograms: Sequence[Histogram]) -> tuple[int, range]:
    """Return the exponent of the finest grid on which all fit into few enough bins, and those bins."""
    exponent = max(histogram.exponent for histogram in histograms)
    while True:
        ends = [
            index >> (exponent - each.exponent)
            for each in histograms
            for index in (each.first, each.first + len(each.counts) - 1)
        ]
        if max(ends) - min(ends) < _MOST_BINS:
            return exponent, range(min(ends), max(ends) + 1)
        exponent += 1


def _edge(index: int, exponent: int, is_whole: bool) -> float:
    with suppress(OverflowError):
        return index << exponent if is_whole else math.ldexp(index, exponent)
    return math.copysign(math.inf, index)
