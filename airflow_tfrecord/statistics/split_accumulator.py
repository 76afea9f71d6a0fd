"""Gathering a split's statistics from the columns that are being encoded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records import binary, dictionary
from airflow_tfrecord.records.example import MANY_VALUES
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.layout import Group, Leaf, Node, Repeated, leaves, nested
from airflow_tfrecord.statistics.model import TEXT_BYTES, Feature, SplitStatistics
from airflow_tfrecord.statistics.value_accumulator import Saved, ValueAccumulator

_MOST_STRINGS, _MOST_NUMBERS, _MOST_IN_ALL = 65_536, 2048, 2_000_000
_COMMON, _CLASSES = 50, 1000
# Columns are held back until there is this much, as an accumulator has a cost for each call.
_HELD_BYTES = 24 << 20
# With more features, twice as much is held, and integers in as few bytes as they need.
_MANY_FEATURES = 256
_PARTS_AT_ONCE = 32


class _SavedFeature(msgspec.Struct, frozen=True):
    count: int
    missing: int
    not_finite: int
    accumulators: dict[str, Saved] = msgspec.field(name="tallies")


@dataclass
class _Feature:
    leaf: Leaf
    most: int
    count: int = 0
    missing: int = 0
    not_finite: int = 0
    accumulators: dict[str, ValueAccumulator] = field(default_factory=dict)
    held: dict[str, list[Any]] = field(default_factory=dict)

    def accumulator(self, name: str) -> ValueAccumulator:
        is_category = name == "values" and self.leaf.type in ("text", "label")
        return self.accumulators.setdefault(
            name, ValueAccumulator(self.most if is_category else min(self.most, _MOST_NUMBERS))
        )


class SplitAccumulator:
    """Accumulates the statistics of each feature of some rows. It is one of ``sharing`` in its worker."""

    def __init__(self, layout: Group, sharing: int = 1) -> None:
        found = leaves(layout)
        most = min(_MOST_STRINGS, _MOST_IN_ALL // max(1, len(found)))
        self._layout, self._is_wide = layout, len(found) > _MANY_FEATURES
        self._most_held = min(_HELD_BYTES * (1 + self._is_wide), 2 * _HELD_BYTES // sharing)
        self._features = {path: _Feature(leaf, max(most, leaf.num_classes)) for path, leaf, _ in found}
        self._examples = self._held_bytes = 0

    def add(self, columns: Mapping[str, pa.Array], count: int) -> None:
        self._examples += count
        for name, node in self._layout.fields.items():
            self._add(columns[name], node, name, None)
        if self._held_bytes > self._most_held:
            self._flush()

    def saved(self) -> bytes:
        self._flush()
        features = {
            path: _SavedFeature(
                f.count,
                f.missing,
                f.not_finite,
                {n: f.accumulators[n].saved() for n in sorted(f.accumulators)},
            )
            for path, f in self._features.items()
        }
        return msgspec.msgpack.encode((self._examples, features))

    def total(self, parts: Iterable[bytes]) -> SplitStatistics:
        """Describe what other accumulators have saved."""
        self.take_in(parts)
        return SplitStatistics(self._examples, {path: _described(f) for path, f in self._features.items()})

    def take_in(self, parts: Iterable[bytes]) -> None:
        rest = (msgspec.msgpack.decode(part, type=tuple[int, dict[str, _SavedFeature]]) for part in parts)
        while some := list(islice(rest, _PARTS_AT_ONCE)):
            self._examples += sum(examples for examples, _ in some)
            for path, feature in self._features.items():
                saved = [features[path] for _, features in some]
                feature.count += sum(each.count for each in saved)
                feature.missing += sum(each.missing for each in saved)
                feature.not_finite += sum(each.not_finite for each in saved)
                for name in {name for each in saved for name in each.accumulators}:
                    feature.accumulator(name).take_in(
                        [each.accumulators[name] for each in saved if name in each.accumulators]
                    )

    def _add(self, array: pa.Array, node: Node, path: str, lengths: Any) -> None:
        if isinstance(node, Group):
            for name, child in node.fields.items():
                self._add(array.field(name), child, nested(path, name), lengths)
        elif isinstance(node, Repeated):
            self._add(
                array.flatten(), node.item, path, arrays.list_lengths(array) if lengths is None else lengths
            )
        else:
            self._add_leaf(self._features[path], array, lengths)

    def _add_leaf(self, feature: _Feature, array: pa.Array, lengths: Any) -> None:
        leaf, is_single, missing = feature.leaf, lengths is None, array.null_count
        if is_single and missing == len(array) and not leaf.shape:
            feature.missing += missing
            return
        array = array.drop_null() if missing else array
        if arrays.is_list(array.type):
            lengths = arrays.list_lengths(array) if is_single and None in leaf.shape else lengths
            array = array.flatten()
        if lengths is not None:
            self._hold(feature, "lengths", lengths)
        absent = sum(
            self._add_values(feature, array[start : start + MANY_VALUES], is_single=is_single)
            for start in range(0, len(array), MANY_VALUES)
        )
        feature.missing += missing + absent if lengths is None else int((lengths == 0).sum())

    def _add_values(self, feature: _Feature, array: pa.Array, *, is_single: bool) -> int:
        """Take in values, and return how many of them stand for a missing one."""
        leaf, absent = feature.leaf, 0
        if dictionary.is_encoded(array):
            count = len(array)
            self._hold(feature, "sizes", binary.lengths_of(array.dictionary).take(array.indices.to_numpy()))
            feature.accumulator("values").add(array)
        elif leaf.encoding == "zlib" or (array.type == binary.BINARY and leaf.encoding == "none"):
            count = len(array)
            self._hold(feature, "sizes", binary.lengths_of(array))
            if leaf.type == "text":
                is_long = binary.lengths_of(array).max(initial=0) > TEXT_BYTES
                self._hold(feature, "values", pc.binary_slice(array, 0, TEXT_BYTES) if is_long else array)
        else:
            values = (
                np.frombuffer(binary.content_of(array), leaf.type)
                if leaf.encoding == "bytes"
                else array.to_numpy()
            )
            if leaf.type == "label" or (is_single and not leaf.shape and values.dtype.kind == "f"):
                # -1 stands for a missing label, and NaN for a missing float.
                is_missing = values < 0 if leaf.type == "label" else np.isnan(values)
                absent, values = int(is_missing.sum()), values[~is_missing]
            count = len(values)
            self._hold(feature, "values", self._finite(feature, values))
        feature.count += count
        if self._held_bytes > 2 * self._most_held:
            self._flush()
        return absent

    def _finite(self, feature: _Feature, values: Any) -> Any:
        if values.dtype.kind != "f":
            return (
                values.view(np.uint64)
                if feature.leaf.type == "uint64"
                else values.astype(np.int64, copy=False)
            )
        is_finite = np.isfinite(values)
        feature.not_finite += len(values) - int(np.count_nonzero(is_finite))
        # Adding zero makes one value of 0.0 and -0.0.
        return (values if is_finite.all() else values[is_finite]) + np.float32(0)

    def _hold(self, feature: _Feature, name: str, values: Any) -> None:
        if self._is_wide and isinstance(values, np.ndarray) and values.dtype == np.int64 and len(values):
            values = values.astype(np.min_scalar_type(min(int(values.min()), ~int(values.max()), -1)))
        feature.held.setdefault(name, []).append(values)
        self._held_bytes += values.nbytes

    def _flush(self) -> None:
        for feature in self._features.values():
            while feature.held:
                name, parts = feature.held.popitem()
                feature.accumulator(name).add(_whole(parts))
        self._held_bytes = 0


def _whole(parts: list[Any]) -> Any:
    if isinstance(parts[0], pa.Array):
        return pa.chunked_array(parts)
    return np.concatenate(parts, dtype=np.int64 if parts[0].dtype.kind == "i" else None)


def _described(feature: _Feature) -> Feature:
    leaf, values = feature.leaf, feature.accumulators.get("values")

    def shown(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="ignore" if len(value) == TEXT_BYTES else "backslashreplace")
        return bool(value) if leaf.type == "bool" else leaf.names[value] if leaf.names else value

    most = leaf.num_classes + _CLASSES if leaf.type == "label" else _COMMON
    counts = [(shown(value), count) for value, count in values.most_common(most)] if values else []
    sizes, lengths = (
        accumulator.numbers() if (accumulator := feature.accumulators.get(name)) else None
        for name in ("sizes", "lengths")
    )
    return Feature(
        type=leaf.type,
        count=feature.count,
        missing=feature.missing,
        not_finite=feature.not_finite,
        distinct=values.distinct if values else None,
        common=counts[:_CLASSES],
        rare=counts[_CLASSES:],
        numbers=values.numbers() if values and leaf.type not in ("text", "label", "bool") else None,
        sizes=sizes,
        lengths=lengths,
        sketch=values.sketch() if values and leaf.type == "text" and values.distinct != len(counts) else None,
    )
