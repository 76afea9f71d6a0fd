"""Bar charts with a scale, of one version or of two."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from airflow_tfrecord.statistics import display

# What fits under a chart on a phone.
_CHARACTERS_ON_AN_AXIS = 42
_DAY = 86_400_000_000


class Tick(NamedTuple):
    """A label on the horizontal axis, ``at`` a share of its length."""

    at: float
    label: str


class Part(NamedTuple):
    """One version's part of a bar. Its ``length`` is a share of the scale."""

    length: float
    text: str


@dataclass(frozen=True)
class Chart:
    """Bars by their labels. With ``ticks`` they stand side by side, and without they lie in rows."""

    title: str
    bars: list[tuple[str, list[Part]]]
    ticks: list[Tick]
    scale: list[str]


@dataclass(frozen=True)
class Distribution:
    """
    How the values of a feature fall into some bins or categories, in each of one or two versions.

    :param counts: Those of each version. None stands for a value that was too rare to be counted.
    """

    title: str
    labels: list[str]
    counts: list[list[int | None]]
    totals: list[int]
    ticks: list[Tick]

    def chart(self) -> Chart:
        """Chart one version in counts, or two in shares, as their sizes differ."""
        units = [total or 1 for total in self.totals] if self.totals[1:] else [1]
        heights = [[(n or 0) / unit for n in own] for own, unit in zip(self.counts, units, strict=True)]
        most = max(max(own, default=0) for own in heights)
        top = _round_up(most or 1) if self.totals[1:] else _round_up(max(most, 2))
        bars = [
            (label, [Part(own[at] / top, self._text(of, at)) for of, own in enumerate(heights)])
            for at, label in enumerate(self.labels)
        ]
        write: Callable[[float], str] = display.share if self.totals[1:] else "{:,.0f}".format
        return Chart(self.title, bars, self.ticks, _scale(top, write))

    def _text(self, version: int, at: int) -> str:
        if (count := self.counts[version][at]) is None:
            return "not counted"
        return f"{count:,} ({display.share(count / (self.totals[version] or 1))})"


def chart_of(title: str, values: Sequence[tuple[str, int]], write: Callable[[int], str]) -> Chart:
    """Chart a figure of each of some versions or files. The first and the last are named on the axis."""
    top = _round_up(max(2, *(value for _, value in values)))
    bars = [(name, [Part(value / top, write(value))]) for name, value in values]
    ticks = [Tick((at + 0.5) / len(values), values[at][0]) for at in sorted({0, len(values) - 1})]
    return Chart(title, bars, ticks, _scale(top, lambda value: write(round(value))))


def ticks_between(start: Fraction, stop: Fraction, kind: str, *, is_whole: bool) -> list[Tick]:
    """Mark round values of a feature, as many as fit. Among timestamps, midnight is round."""
    span = stop - start
    unit = _DAY if kind == "timestamp" and span > _DAY else 1
    finest = math.floor(math.log10(span.numerator) - math.log10(span.denominator * unit * 10))
    first = max(finest, 0) if is_whole else finest
    ticks: list[Tick] = []
    for step in (unit * digit * Fraction(10) ** power for power in count(first) for digit in (1, 2, 5)):
        values = [index * step for index in range(math.ceil(start / step), math.floor(stop / step) + 1)]
        values = [value for value in values if abs(value) <= sys.float_info.max]
        # Two that are tight say more than one.
        if ticks and len(values) < 2:
            break
        labels = display.numbers([int(v) if is_whole else float(v) for v in values], kind, briefly=True)
        ticks = [Tick(float((v - start) / span), label) for v, label in zip(values, labels, strict=True)]
        if sum(len(label) + 3 for label in labels) <= _CHARACTERS_ON_AN_AXIS:
            return ticks
    return [ticks[0], ticks[-1]]


def _scale(top: float, write: Callable[[float], str]) -> list[str]:
    return [write(top), write(top / 2), "0"]


def _round_up(value: float) -> float:
    """Return a round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(value))
    steps = (1, 2, 4, 6, 8, 10) if power == 1 else (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10)
    return next((step * power for step in steps if step * power >= value), value)
