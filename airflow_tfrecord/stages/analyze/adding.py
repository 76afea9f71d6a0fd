"""Merging the accumulators of all units, a few at a time and always in the same order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from airflow_tfrecord.statistics import accumulators
from airflow_tfrecord.storage.checked import Stored, read_checked
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform import own
from airflow_tfrecord.transform.graph import Node

_UNITS_AT_ONCE = 32


@dataclass(frozen=True)
class Adder:
    """
    Adds up the accumulators of some ``nodes``, over all ``units``.

    :param objects: The user's own ``CombineFn`` of each node that has one.
    :param is_exact: Whether summaries stay whole, as the units come in no fixed order.
    """

    folder: Location
    nodes: Mapping[str, Node]
    objects: Mapping[str, Any]
    units: int
    is_exact: bool

    def __call__(self, groups: Sequence[list[Stored]]) -> list[dict[str, bytes]]:
        return list(map(self._totals, groups))

    def _totals(self, files: list[Stored]) -> dict[str, bytes]:
        held: dict[str, list[Any]] = {name: [] for name in self.nodes}
        decoded = (msgspec.msgpack.decode(read_checked(self.folder, file, "analyze")) for file in files)
        for count, found in enumerate((found for some in decoded for found in some), 1):
            for name, parts in held.items():
                parts.append(found[name] if name in self.objects else accumulators.from_bytes(found[name]))
                if count % _UNITS_AT_ONCE == 0 or count == self.units:
                    parts[:] = [self._merged(name, parts, is_last=count == self.units)]
        return {
            name: parts[0] if name in self.objects else accumulators.to_bytes(parts[0])
            for name, parts in held.items()
        }

    def _merged(self, name: str, parts: list[Any], *, is_last: bool) -> Any:
        if name in self.objects:
            return own.merged(self.objects[name], parts)
        node, merged = self.nodes[name], accumulators.merge(parts)
        if node.op != "summary" or self.is_exact or is_last:
            return merged
        # All folds together move a rank no further than compressing the units did.
        return accumulators.compress(merged, node.params["points"] * math.ceil(self.units / _UNITS_AT_ONCE))
