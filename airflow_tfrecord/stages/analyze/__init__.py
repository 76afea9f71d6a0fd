"""Analyze: fit the transform, with one pass over the chosen splits for each phase of its analyzers."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError, StagingError
from airflow_tfrecord.pipeline.unit_rows import UnitReader
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.analyze.adding import Adder
from airflow_tfrecord.stages.analyze.unit import Accumulated, UnitAnalyzer, entry_key
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.contents import unit_contents
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.prepared import Prepared, load_prepared
from airflow_tfrecord.staging.receipts import Receipts, WorkItem, map_over
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.statistics import accumulators
from airflow_tfrecord.storage.checked import Stored, content_hash
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.transform import own
from airflow_tfrecord.transform.evaluation import Evaluator, Results
from airflow_tfrecord.transform.fitted import FittedTransform
from airflow_tfrecord.transform.graph import Graph
from airflow_tfrecord.transform.kinds import ACCUMULATORS
from airflow_tfrecord.transform.results import results_of
from airflow_tfrecord.transform.tracing import Transform, trace

log = logging.getLogger(__name__)


def analyze_dataset(build: Build, engine: Engine, transform: Transform | None = None) -> Build:
    """Return the build with its transform fitted. Only analyzers of the user's own need the function."""
    prepared = load_prepared(build)
    if prepared.transform is None or build.fitted:
        return build
    analysis = _Analysis(build, engine, prepared, prepared.transform, _own_analyzers(prepared, transform), {})
    for number, phase in enumerate(prepared.transform.phases(), 1):
        analysis.run(f"Analyzing, pass {number}", phase)
    return replace(build, fitted=analysis.staged().content)


def _own_analyzers(prepared: Prepared, transform: Transform | None) -> dict[str, Any]:
    graph = prepared.transform
    assert graph is not None
    if not any(node.op in ("combine", "gather_all") for node in graph.nodes.values()):
        return {}
    if transform is None:
        raise InvalidSpecError(
            "The transform has analyzers of your own, so AnalyzeOperator needs it as its transform."
        )
    traced, objects = trace(transform, prepared.layout)
    if traced.nodes.keys() != graph.nodes.keys():
        raise StagingError("The transform is not the one that the build was prepared with.")
    return objects


@dataclass(frozen=True)
class _Analysis:
    build: Build
    engine: Engine
    prepared: Prepared
    graph: Graph
    objects: Mapping[str, Any]
    results: dict[str, Results]

    def staged(self) -> StagedTransform:
        return StagedTransform.store(self.build.files, FittedTransform(self.graph, self.results))

    def run(self, title: str, phase: list[str]) -> None:
        nodes = self.graph.nodes
        wanted = [each for name in phase for each in nodes[name].inputs if nodes[each].op in ACCUMULATORS]
        keys = {name: self._computes(name) for name in wanted}
        files, units = self._pass(title, keys)
        totals = self._added_up(
            title, [name for name in keys if nodes[name].op != "gather_all"], files, units
        )
        constants = Evaluator(self.graph, self.results)
        for name in phase:
            params, first = nodes[name].params, nodes[name].inputs[0]
            if params["how"] == "combine":
                self.results[name] = own.combine_results(self.objects[first], totals[first], params)
            elif params["how"] == "gather_all":
                self.results[name] = self._run_ptransform(f"{title}, your PTransform", name, files)
            else:
                inputs = [
                    totals[e] if e in totals else constants.values([e], {})[0].data
                    for e in nodes[name].inputs
                ]
                self.results[name] = results_of(params, inputs)

    def _computes(self, name: str) -> str:
        """Name all that decides an accumulator, but for the data. Settings such as top_k come after it."""
        needed = self.graph.needed_for([name], once_fitted=True)
        earlier = [
            [array.to_pylist() for array in self.results[each].values()]
            for each in needed
            if each in self.results
        ]
        code = pickling.identity(self.objects[name]) if name in self.objects else None
        return fingerprint(name, self.graph.columns_for([name]), earlier, code)

    def _pass(self, title: str, keys: Mapping[str, str]) -> tuple[list[Stored], list[Unit]]:
        build, prepared = self.build, self.prepared
        cache = DatasetCache(build.cache) if build.cache else None
        in_cache = cache.keys() if cache else set()
        analyzed = [source for source in prepared.sources if set(source.splits) & set(prepared.analyzed)]
        roots = (unit.root for source in analyzed for unit in source.units if not unit.spool)
        self.engine.work_in(build.worker_context(*roots))
        # A row that will be set aside for any of its columns must not count.
        layout = prepared.stored_inputs if prepared.settings.max_bad_records else self.graph.columns_for(keys)
        layout = replace(layout, fields=layout.fields | self.graph.columns_for(keys).fields)
        readers: list[UnitReader] = []
        tasks, units = {}, []
        for source in (source for source in analyzed if source.units):
            splits = [split for split in source.splits if split in prepared.analyzed]
            reader = UnitReader.of(build.area, prepared, source, layout)
            which_rows = (
                splits,
                reader.key,
                layout if prepared.settings.max_bad_records else None,
            )
            contents = [""] * len(source.units)
            if cache:
                contents = unit_contents(self.engine, build, cache, source)
                contents = [
                    content_hash(c, which_rows, reader.rule_for(u))
                    for c, u in zip(contents, source.units, strict=True)
                ]
                entries = [entry_key(content, key) for content in contents for key in keys.values()]
                cache.note_use(build.version_dir, build.area, entries)
            for pack in packs_of([unit.size for unit in source.units]):
                own_units = [(source.units[index], contents[index]) for index in pack]
                name = content_hash(keys, len(readers), pack.start)
                missing = [
                    u for u, c in own_units if any(entry_key(c, k) not in in_cache for k in keys.values())
                ]
                size = None if self.objects.keys() & keys else sum(unit.size or 0 for unit in missing)
                tasks[name] = WorkItem((name, len(readers), own_units), size)
            readers.append(reader)
            units += source.units
        folder = build.files.analysis
        objects = {name: self.objects[name] for name in keys if name in self.objects}
        work = UnitAnalyzer(self.staged(), keys, objects, readers, prepared.analyzed, folder, cache)
        receipts = Receipts(folder, Accumulated, "analyze", lambda done: done.file.is_intact_in(folder))
        done = receipts.collect(self.engine, title, work, tasks, is_bookkeeping=True)
        if cache:
            hits, misses = sum(each.hits for each in done), sum(each.misses for each in done)
            log.info("%s: %d cache hits and %d misses, each one accumulator of one unit", title, hits, misses)
            self.engine.note_cache_hits(hits)
        return [each.file for each in done], units

    def _added_up(
        self, title: str, names: list[str], files: list[Stored], units: list[Unit]
    ) -> dict[str, Any]:
        folder, nodes = self.build.files.analysis, {name: self.graph.nodes[name] for name in names}
        objects = {name: self.objects[name] for name in names if name in self.objects}
        adder = Adder(folder, nodes, objects, len(units), is_exact=any(unit.is_unordered for unit in units))
        receipts, size = Receipts(folder, list[dict[str, bytes]], "analyze"), sum(f.size for f in files)
        [totals] = (
            map_over(self.engine, f"{title}, adding up", receipts, adder, [files], [size]) if names else [{}]
        )
        return {
            name: total if nodes[name].op == "combine" else accumulators.from_bytes(total)
            for name, total in totals.items()
        }

    def _run_ptransform(self, title: str, name: str, files: list[Stored]) -> Results:
        from airflow_tfrecord.stages.analyze.ptransform import run_ptransform

        node, kinds = self.graph.nodes[name], self.graph.kinds()
        gathered, folder = node.inputs[0], self.build.files.analysis
        receipts = Receipts(folder, dict[str, bytes], "analyze")
        key = fingerprint(name, [file.crc32c for file in files], pickling.identity(self.objects[name]))
        if receipts.read(key) is None:
            inputs = [kinds[each] for each in self.graph.nodes[gathered].inputs]
            expand = partial(
                run_ptransform,
                self.objects[name],
                folder,
                files,
                gathered,
                inputs,
                node.params["outputs"],
                receipts.location(key),
            )
            self.engine.run_pipeline(title, expand, key)
        found = receipts.required(key, receipts.read(key))
        return {
            field: accumulators.from_bytes(data).column(0).combine_chunks()
            for field, data in sorted(found.items())
        }
