"""Statistics in a few words, for the terminal and the page alike."""

import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from airflow_tfrecord.statistics.model import Feature, Histogram

_LONGEST_VALUE = 40


class Bar(NamedTuple):
    """One bar of a chart."""

    label: str
    examples: int


def number(value: float, kind: str = "") -> str:
    """Write a number briefly, or a timestamp as a date."""
    if kind == "timestamp" and -6e16 < value < 2.534023008e17:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value)
        return moment.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    if kind in ("time", "duration"):
        return f"{number(value / 1e6)} s"
    if abs(value) < 1e15 and (value == int(value) or abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4g}"


def share(part: float) -> str:
    """Write a share as a percentage, which shows 0% or 100% only if it is just that."""
    if 0 < abs(part) < 0.001 or 0.999 < part < 1:
        return ">99.9%" if part > 0.5 else f"{part * 100:.1g}%"
    return f"{part:.1%}".replace(".0%", "%")


def shortened(text: str, most: int = _LONGEST_VALUE) -> str:
    """Cut text off at a length."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def summary(feature: Feature) -> list[str]:
    """Say what a feature's values are like."""
    lines = []
    if found := feature.numbers:
        low, high, mean = (number(value, feature.type) for value in (found.min, found.max, found.mean))
        if low == high and found.min != found.max:
            low, high, mean = (f"{value:,.9g}" for value in (found.min, found.max, found.mean))
        lines += [f"always {low}"] if found.min == found.max else [f"{low} to {high}", f"mean {mean}"]
    elif feature.distinct is not None and feature.count:
        nouns = ("class", "classes") if feature.type == "label" else ("distinct value", "distinct values")
        lines.append(f"{feature.distinct:,} {nouns[feature.distinct != 1]}")
    elif found := feature.sizes:
        lines += [f"{found.min:,} to {found.max:,} bytes", f"mean {number(found.mean)}"]
    if found := feature.lengths:
        lines.append(f"{found.min:,} to {found.max:,} items, {number(found.mean)} on average")
    return lines + [f"{feature.not_finite:,} not finite"] * bool(feature.not_finite)


def most_common(feature: Feature, most: int) -> list[tuple[str, str]]:
    """Return the most common values, each with its share. Where none repeats, there are none."""
    common = (
        feature.common[:most]
        if feature.common and (feature.common[0][1] > 1 or feature.type == "label")
        else []
    )
    return [(_value(value, feature.type), share(count / feature.count)) for value, count in common]


def bars(feature: Feature, most: int) -> list[Bar]:
    """Chart a feature: its numbers, or else its most common values, or else its sizes."""
    if feature.numbers:
        return _bins(
            feature.numbers.histogram.at_most(most), feature.type, isinstance(feature.numbers.min, int)
        )
    if feature.common:
        return [Bar(_value(value, feature.type), count) for value, count in feature.common[:most]]
    return _bins(feature.sizes.histogram.at_most(most), "", True) if feature.sizes else []


def _bins(histogram: Histogram, kind: str, is_whole: bool) -> list[Bar]:
    def label(index: int) -> str:
        try:
            start, stop = (math.ldexp(edge, histogram.exponent) for edge in (index, index + 1))
        except OverflowError:
            return "Too large to show"
        is_single = is_whole and histogram.exponent == 0
        return (
            number(start, kind) if is_single else f"{number(start, kind)} to {number(stop - is_whole, kind)}"
        )

    return [Bar(label(index), count) for index, count in histogram.by_index.items()]


def _value(value: str | float | bool, kind: str) -> str:
    if isinstance(value, bool | str):
        return str(value).lower() if isinstance(value, bool) else shortened(value) or '""'
    return number(value, kind)
