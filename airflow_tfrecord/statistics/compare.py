"""How two versions differ: in their schemas, and in the distributions of their features."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.layout import Leaf, Lengths, Node, describe, leaves
from airflow_tfrecord.statistics import sketch
from airflow_tfrecord.statistics.model import Feature, Numbers, Sketch, SplitStatistics

_MOST_CLASSES = 10


@dataclass(frozen=True)
class Outline:
    """What is compared of a version, whether or not it is published yet."""

    version: str
    layout: Node
    examples: dict[str, int]
    statistics: dict[str, SplitStatistics]


class SchemaChange(NamedTuple):
    """
    A feature's types, empty where it is absent. It ``breaks`` if a program that reads it would.

    :param is_renumbered: Whether an id that both have stands for another class.
    :param added_classes: Names the new ones, if it has any and all others keep their ids.
    """

    feature: str
    before: str
    after: str
    breaks: bool
    is_renumbered: bool = False
    added_classes: str = ""

    @property
    def kind(self) -> str:
        if not self.before or not self.after:
            return "Removed" if self.before else "Added"
        return "Renumbered" if self.is_renumbered else "Classes added" if self.added_classes else "Changed"

    def __str__(self) -> str:
        if not self.before or not self.after:
            return (
                f'"{self.feature}" ({self.before or self.after}) was {"removed" if self.before else "added"}'
            )
        return f'"{self.feature}" was {self.before} and is now {self.after}'


def feature_types(layout: Node) -> dict[str, str]:
    """Name the type of each feature, with those inside structs under names of their own."""

    def named(leaf: Leaf, lists: Lengths) -> str:
        around = "".join("list of " if length is None else f"list of {length} " for length in lists)
        is_plain = leaf.encoding == ("bytes" if leaf.type == "float64" else "none")
        return around + describe(leaf) + ("" if is_plain else f" (encoding: {leaf.encoding})")

    return {path: named(leaf, lists) for path, leaf, lists in leaves(layout)}


def schema_changes(before: Node, after: Node) -> list[SchemaChange]:
    """List the features that were added, removed or changed."""
    old, new = ({path: (leaf, lists) for path, leaf, lists in leaves(layout)} for layout in (before, after))
    old_types, new_types = feature_types(before), feature_types(after)
    changes = []
    for name in sorted(old.keys() | new.keys()):
        was, is_now = old_types.get(name, ""), new_types.get(name, "")
        if not (was and is_now):
            changes.append(SchemaChange(name, was, is_now, breaks=bool(was)))
            continue
        first, second = old[name][0], new[name][0]
        is_renumbered = _has_other_ids(first, second)
        added = "" if is_renumbered else _classes_beyond(second, first, name)
        if is_renumbered:
            is_now += ", with other ids for its classes"
        elif added or (removed := _classes_beyond(first, second, name)):
            is_now += f", with {added} added" if added else f", without {removed}"
        if first.type == second.type == "label" and bool(first.names) != bool(second.names):
            is_now += ", with names" if second.names else ", without names"
        if was != is_now:
            breaks = is_renumbered or _essence(*old[name]) != _essence(*new[name])
            changes.append(SchemaChange(name, was, is_now, breaks, is_renumbered, added))
    return changes


def is_comparable(before: Feature, after: Feature) -> bool:
    """Tell whether values can be matched. A label whose classes have been given names has none in common."""
    if before.type != "label" or not (before.common and after.common):
        return True
    return type(before.common[0][0]) is type(after.common[0][0])


def why_no_drift(before: Feature, after: Feature) -> str | None:
    """Say what keeps the drift from being worked out in full, if anything does."""
    if before.is_private or after.is_private:
        return None
    if not is_comparable(before, after):
        return "its classes have names in only one of the two versions"
    if before.type == after.type == "text" and not (before.lists_every_value or before.sketch):
        return "it has many values, of which the release that built that version kept no sketch"
    return None


def drift(before: Feature, after: Feature) -> float:
    """
    Return how far two distributions are apart, from 0 to 1.

    For numbers, sizes and lengths, that is the greatest difference in the share below any one point. For
    categories, it is the share of values that would have to change. The statistics give a lower bound.
    """
    if before.is_private or after.is_private:
        before, after = before.without_values(), after.without_values()
    has_values = [bool(feature.count - feature.not_finite) for feature in (before, after)]
    if has_values[0] != has_values[1] or bool(before.numbers) != bool(after.numbers):
        return 1.0
    pairs = [(before.numbers, after.numbers), (before.lengths, after.lengths), (before.sizes, after.sizes)]
    distances = [_distance(old, new) for old, new in pairs if old and new]
    if before.common and after.common and is_comparable(before, after):
        # Among many numbers, chance alone would add up.
        together = max if before.numbers else sum
        distances += [together(_excess(before, after)), together(_excess(after, before))]
    if before.type == after.type == "text" and (before.sketch or after.sketch):
        old, new = _sketch_of(before), _sketch_of(after)
        distances += [sketch.distance(old, new)] if old and new else []
    return max(
        [abs(before.not_finite / (before.count or 1) - after.not_finite / (after.count or 1)), *distances]
    )


def _has_other_ids(one: Leaf, other: Leaf) -> bool:
    """A class without a name is its number. Whether a word stands for that cannot be told."""
    if one.type != other.type or bool(one.names) == bool(other.names):
        return any(a != b for a, b in zip(one.names, other.names, strict=False))
    names = (one.names or other.names)[: min(one.num_classes, other.num_classes)]
    return any(name.lstrip("-").isdecimal() and int(name) != index for index, name in enumerate(names))


def _classes_beyond(label: Leaf, other: Leaf, path: str) -> str:
    """Name the classes of a label whose ids the other lacks."""
    ids = range(other.num_classes, label.num_classes) if label.type == other.type == "label" else range(0)
    shown = [show(label.names[each], path) if label.names else str(each) for each in ids[:_MOST_CLASSES]]
    return ", ".join(shown) + f" and {len(ids) - _MOST_CLASSES:,} more" * (len(ids) > _MOST_CLASSES)


def _sketch_of(feature: Feature) -> Sketch | None:
    if feature.sketch or not feature.common or not feature.lists_every_value:
        return feature.sketch
    values, counts = zip(*feature.common, strict=True)
    return sketch.sketch_of(pa.array(values, pa.large_binary()), np.array(counts))


def _essence(leaf: Leaf, lists: Lengths) -> object:
    """Leave out what may vary with the data, as whether a value is missing, or how many classes there are."""
    return leaf.type, leaf.shape, leaf.image_shape, leaf.image_dtype, leaf.sample_rate, leaf.encoding, lists


def _excess(one: Feature, other: Feature) -> list[float]:
    counts = other.counts
    # A value that is not listed occurs at most as often as the rarest one that is.
    unlisted = 0 if other.lists_every_value else min(counts.values())
    return [
        max(0, n / one.count - counts.get(value, unlisted) / other.count) for value, n in one.counts.items()
    ]


def _distance(old: Numbers, new: Numbers) -> float:
    exponent = max(old.histogram.exponent, new.histogram.exponent)
    linear = (numbers.histogram.coarsened(exponent).by_index for numbers in (old, new))
    return max(_gap(*linear), _gap(old.magnitudes, new.magnitudes))


def _gap(old: Mapping[int, int], new: Mapping[int, int]) -> float:
    bins = sorted(old.keys() | new.keys())
    first, second = (list(accumulate(counts.get(index, 0) for index in bins)) for counts in (old, new))
    return max(abs(a / first[-1] - b / second[-1]) for a, b in zip(first, second, strict=True))
