"""The work of an analysis pass: one reading of a unit feeds every accumulator of the phase."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import pyarrow as pa

from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.pipeline.unit_rows import UnitReader
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.names import accumulators_name
from airflow_tfrecord.statistics import accumulators
from airflow_tfrecord.storage.checked import Stored, content_hash, read_sealed, seal, write_checked
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform import own
from airflow_tfrecord.transform.arrays import Arrays
from airflow_tfrecord.transform.evaluation import Evaluator, Values, lined_up
from airflow_tfrecord.transform.graph import Graph
from airflow_tfrecord.transform.stored import as_arrow, values_of

OWN = ("combine", "gather_all")


class Accumulated(msgspec.Struct, frozen=True):
    """The receipt for some units. Its file has, for each of them, the bytes of each accumulator by key."""

    file: Stored
    hits: int
    misses: int


@dataclass(frozen=True)
class UnitAnalyzer:
    """
    Accumulates the units of any source.

    :param so_far: The graph, with the results of the earlier phases.
    :param keys: For each accumulator's node, a name for all that it computes.
    :param objects: The user's own ``CombineFn`` of each node that has one.
    """

    so_far: StagedTransform
    keys: Mapping[str, str]
    objects: Mapping[str, Any]
    readers: list[UnitReader]
    splits: list[str]
    folder: Location
    cache: DatasetCache | None

    def __call__(self, task: tuple[str, int, list[tuple[Unit, str]]]) -> Accumulated:
        name, source, units = task
        found: list[dict[str, bytes]] = []
        hits = 0
        for unit, content in units:
            entries = {node: self._entry(content, node) for node in self.keys}
            cached = {node: read_sealed(entry, bytes) for node, entry in entries.items() if entry}
            kept = {node: data for node, data in cached.items() if data is not None}
            made = self._accumulate(
                self.readers[source], unit, [node for node in self.keys if node not in kept]
            )
            for node, data in made.items():
                if entry := entries[node]:
                    entry.write([seal(data)])
            found.append(kept | made)
            hits += len(kept)
        file = write_checked(
            self.folder, accumulators_name(name), [msgspec.msgpack.encode(found, order="sorted")]
        )
        return Accumulated(file, hits, len(units) * len(self.keys) - hits)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return self.so_far.fitted._evaluator

    @property
    def _graph(self) -> Graph:
        return self.so_far.fitted._graph

    def _entry(self, content: str, node: str) -> Location | None:
        return self.cache.entry(entry_key(content, self.keys[node])) if self.cache else None

    def _accumulate(self, reader: UnitReader, unit: Unit, nodes: list[str]) -> dict[str, bytes]:
        if not nodes:
            return {}
        graph, evaluator = self._graph, self._evaluator
        needed = list(dict.fromkeys(each for node in nodes for each in graph.nodes[node].inputs))
        layout = graph.columns_for(needed).fields
        tables: dict[str, list[pa.Table]] = {node: [] for node in nodes}
        for rows, columns in reader.rows(unit, self.splits):
            inputs = {name: values_of(columns[name], node) for name, node in layout.items()}
            values = dict(zip(needed, evaluator.values(needed, inputs), strict=True))
            for node, held in tables.items():
                held.append(self._of_batch(node, values))
                if len(held) > 16 and graph.nodes[node].op not in OWN:
                    held[:] = [accumulators.merge(held)]
            report(Advanced(len(rows)))
        return {node: self._of_unit(node, held, unit) for node, held in tables.items()}

    def _of_batch(self, name: str, values: Mapping[str, Values]) -> pa.Table:
        node = self._graph.nodes[name]
        operands, kinds = (
            [values[each] for each in node.inputs],
            [self._evaluator.kinds[each] for each in node.inputs],
        )
        if node.op in OWN:
            return pa.table(list(map(as_arrow, operands, kinds)), node.params["roles"]).drop_null()
        arrays, valid, _ = lined_up(Arrays(), operands, kinds)
        if valid is not None and not valid.all():
            arrays = [
                array.filter(valid) if isinstance(array, pa.Array) else array[valid] for array in arrays
            ]
        return accumulators.accumulate(node.op, dict(zip(node.params["roles"], arrays, strict=True)))

    def _of_unit(self, name: str, tables: list[pa.Table], unit: Unit) -> bytes:
        node = self._graph.nodes[name]
        if node.op == "combine":
            return own.combined(self.objects[name], pa.concat_tables(tables))
        table = pa.concat_tables(tables) if node.op in OWN else accumulators.merge(tables)
        # A PCollection is cut anew on each run, and only what is exact cannot show that.
        if node.op == "summary" and not unit.is_unordered:
            table = accumulators.compress(table, node.params["points"])
        return accumulators.to_bytes(table)


def entry_key(content: str, computes: str) -> str:
    """Name the cache entry for one accumulator of one unit."""
    return content_hash(content, computes)
