"""Statistics in a few words, for the terminal and the page alike."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from rich.filesize import decimal

from airflow_tfrecord.statistics.model import TEXT_BYTES, Feature, Value

_LONGEST_VALUE = 40
_BRIEF, _USUAL, _ALL_DIGITS = 4, 7, 17
# The years 1 to 9999, in microseconds.
_FIRST_MOMENT, _END_OF_MOMENTS = -62_135_596_800_000_000, 253_402_300_800_000_000


def number(value: float, kind: str = "", digits: int = _USUAL) -> str:
    """Write a value of the data. It may be an id or a year, so unlike a count it has no separators."""
    if kind == "timestamp" and _FIRST_MOMENT <= value < _END_OF_MOMENTS:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value)
        finest = "minutes" if digits <= _BRIEF else "seconds" if digits <= _USUAL else "auto"
        day, time = moment.replace(tzinfo=None).isoformat(" ", finest).split()
        time = time[:5] + time[5:].removesuffix(":00")
        return day if time == "00:00" else f"{day} {time}"
    if kind in ("time", "duration"):
        return f"{number(value / 1e6, digits=digits)} s"
    if isinstance(value, int) or (abs(value) < 1e15 and value.is_integer()):
        return str(int(value))
    with np.errstate(over="ignore"):
        single = np.float16(value) if kind == "float16" else np.float32(value)
    shortest = float(str(single)) if float(single) == value else value
    whole_digits = len(f"{abs(value):.0f}") if abs(value) < 1e15 else 0
    return repr(float(f"{shortest:.{max(digits, whole_digits)}g}")).removesuffix(".0")


def exact(value: float, kind: str = "") -> str:
    """Write a value with all of its digits."""
    return number(value, kind, _ALL_DIGITS)


def numbers(values: Sequence[float], kind: str = "", *, briefly: bool = False) -> list[str]:
    """Write values with as many digits as it takes to tell them apart."""
    for digits in range(_BRIEF if briefly else _USUAL, _ALL_DIGITS + 1):
        texts = [number(value, kind, digits) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def share(part: float) -> str:
    """Write a share as a percentage, which shows 0% or 100% only if it is just that."""
    if 0 < abs(part) < 0.001 or 0.999 < part < 1:
        return ">99.9%" if part > 0.5 else f"{part * 100:.1g}%"
    return f"{part:.1%}".replace(".0%", "%")


def shortened(text: str, most: int = _LONGEST_VALUE) -> str:
    """Cut text off at a length."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def abridged(text: str, among: Sequence[str], most: int = _LONGEST_VALUE) -> str:
    """Cut text to about a length, but keep the part that tells it from the others."""
    if len(text) <= most:
        return text
    others = [other for other in among if other != text]
    shared = next((at for at in range(len(text), 0, -1) if any(o.startswith(text[:at]) for o in others)), 0)
    if shared < most - 1:
        return shortened(text, most)
    rest = text[min(shared - most // 4, len(text) - most // 2) :]
    return f"{text[: most // 4]}…{shortened(rest, most * 3 // 4)}"


def summary(feature: Feature) -> list[str]:
    """Say what a feature's values are like."""
    lines = ["private"] * feature.is_private
    if found := feature.numbers:
        low, high = numbers([found.min, found.max], feature.type)
        # As a float, the mean of large integers may lie outside them.
        is_large = isinstance(found.min, int) and abs(found.mean) >= 1e15
        middle = min(max(round(found.mean), found.min), found.max) if is_large else found.mean
        mean = numbers([found.min, found.max, middle], feature.type, briefly=True)[2]
        lines += [f"always {low}"] if found.min == found.max else [f"{low} to {high}", f"mean {mean}"]
    elif feature.distinct:
        nouns = ("class", "classes") if feature.type == "label" else ("distinct value", "distinct values")
        at_least = "at least " * feature.is_counted_by_start
        lines.append(f"{at_least}{feature.distinct:,} {nouns[feature.distinct != 1]}")
    elif found := feature.sizes:
        spread = [f"{found.min:,} to {found.max:,} bytes", f"mean {_mean_count(found.mean)}"]
        lines += spread if found.min < found.max else [f"always {decimal(int(found.min))}"]
    if found := feature.lengths:
        span = f"{found.min:,} to {found.max:,} items, {_mean_count(found.mean)} on average"
        lines.append(span if found.min < found.max else f"always of length {found.min:,}")
    return lines + [f"{feature.not_finite:,} not finite"] * bool(feature.not_finite)


def has_common_values(feature: Feature) -> bool:
    """Tell whether the most common values say anything, which they do not where none repeats."""
    return bool(feature.common) and (feature.common[0][1] > 1 or feature.type in ("label", "bool"))


def most_common(feature: Feature, most: int) -> list[tuple[str, str]]:
    """Return the most common values, each with its share."""
    common = feature.common[:most] if has_common_values(feature) else []
    texts = {category(value, feature): share(count / feature.count) for value, count in common}
    return [(abridged(text, list(texts)), part) for text, part in texts.items()]


def category(value: Value, feature: Feature) -> str:
    """Write one of the values that a feature has counts of."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return exact(value, feature.type)
    # The cut may have taken up to three bytes of a character with it.
    is_cut = feature.is_counted_by_start and len(value.encode()) >= TEXT_BYTES - 3
    return value + "…" * is_cut or '""'


def heights(feature: Feature, most: int) -> list[int]:
    """Return the counts that sketch a feature: of its numbers, or else its common values, or its sizes."""
    if feature.common and not feature.numbers:
        return [count for _, count in feature.common[:most]]
    found = feature.numbers or feature.sizes
    return found.histogram.at_most(most).counts if found else []


def _mean_count(mean: float) -> str:
    return f"{mean:,.0f}" if mean >= 1000 else number(mean, digits=_BRIEF)
