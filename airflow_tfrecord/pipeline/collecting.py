"""
Keeping a PCollection in the spool, from within the pipeline that has it.

Each bundle stores its rows and emits only where they are. A runner passes on the output of one try of a
bundle, so the files of any other try are never listed, and no example is repeated.
"""

import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import msgspec
from apache_beam.transforms.window import GlobalWindows

from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.declarations import encoders_for
from airflow_tfrecord.pipeline.scan_unit import RowCollector, ScanReceipt, UnitScan, UnitScanner
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.batching import Batcher
from airflow_tfrecord.sources.beam import PCOLLECTION, Beam
from airflow_tfrecord.staging.bad_records import check_limit, set_aside
from airflow_tfrecord.storage.checked import seal
from airflow_tfrecord.storage.location import Location


def collect_source(
    root: Any, context: WorkerContext, source: Beam, scanning: UnitScanner, receipt: Location
) -> None:
    """Make the pipeline that keeps what a source's transform yields."""
    transform = source.made()
    if not isinstance(transform, beam.PTransform):
        raise InvalidSpecError(f"A Beam source's function must return a PTransform, not {transform!r}.")
    keep(root | "Source" >> transform, context, scanning, receipt)


def keep(elements: Any, context: WorkerContext, scanning: UnitScanner, receipt: Location) -> Any:
    """Keep all elements, and then store one receipt for them. Return the PCollection of its path."""
    if not isinstance(elements, beam.PCollection) or not elements.is_bounded:
        raise InvalidSpecError("A dataset is made from one bounded PCollection of (key, example).")
    if not elements.windowing.is_default():
        elements = elements | "Unwindow" >> beam.WindowInto(GlobalWindows())
    bundles = elements | "Keep" >> beam.ParDo(_Keep(context, scanning))
    # With this, even an empty collection gets its receipt.
    start = elements.pipeline | "Start" >> beam.Create([(0, ("", b""))])
    grouped = (bundles, start) | "Join" >> beam.Flatten() | "Gather" >> beam.GroupByKey()
    return grouped | "Sign" >> beam.Map(_sign, context, scanning, receipt)


class _Keep(beam.DoFn):
    def __init__(self, context: WorkerContext, scanning: UnitScanner) -> None:
        self._context = context
        self._scanning = scanning

    def start_bundle(self) -> None:
        self._context.enter()
        self._unit = PCOLLECTION
        self._collector = RowCollector(self._scanning, self._unit)
        encoders = encoders_for(self._scanning.objects, self._unit, self._collector.counts)
        self._batcher = Batcher(Spelling(), encoders, keyed=True)

    def process(self, element: Any) -> None:
        if ready := self._batcher.add(element):
            self._keep(ready)

    def finish_bundle(self) -> Iterator[Any]:
        self._keep(self._batcher.flush())
        with self._context.reporting():
            found = self._collector.finish()
        if found.parts[0].count:
            yield GlobalWindows.windowed_value((0, (secrets.token_hex(), msgspec.json.encode(found))))

    def _keep(self, items: Iterable[Any]) -> None:
        with self._context.reporting():
            self._collector.add(items)
            check_limit(set_aside(self._unit, self._collector.bad), self._scanning.max_bad_records)


def _sign(group: Any, context: WorkerContext, scanning: UnitScanner, receipt: Location) -> str:
    context.enter()
    total, whole, seen = ScanReceipt(), UnitScan([], 0), {""}
    with context.reporting():
        for name, data in group[1]:
            # Dask's runner may hand on a bundle's output twice.
            if name not in seen:
                seen.add(name)
                found = msgspec.json.decode(data, type=ScanReceipt)
                total.profile.add(found.profile)
                [part] = found.parts
                whole.units += part.units
                whole.count += part.count
                whole.bad += part.bad
                whole.counts = total_of([whole.counts, part.counts])
                check_limit(
                    set_aside(PCOLLECTION, whole.bad[: scanning.max_bad_records + 1]),
                    scanning.max_bad_records,
                )
        whole.units.sort(key=lambda unit: unit.spool.name if unit.spool else "")
        total.parts.append(whole)
        receipt.write([seal(total)])
    return receipt.url
