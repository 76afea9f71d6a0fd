"""The pass that ``Pack`` needs before it can cut any row: counting each unit's items."""

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.prepare.passes import Passes, seen_by
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.receipts import Receipts, Task
from airflow_tfrecord.steps.packed import Packed, spans_of
from airflow_tfrecord.storage.fingerprint import fingerprint


def units_to_pack(passes: Passes, title: str, packed: Packed, units: list[Unit]) -> list[Unit]:
    """Return the units that a ``Packed`` reads."""
    if any(unit.is_unordered for unit in units):
        raise InvalidSpecError(
            "Pack joins rows in order, and a PCollection or a query has none. "
            "Build a version of them first, and pack that with sources.Dataset."
        )
    if any(unit.row_per_file for unit in units):
        raise InvalidSpecError(
            "Pack joins the rows of each file, and this source has one row for a file. "
            "Build a version of them first, and pack that with sources.Dataset."
        )
    tasks = {}
    for pack in packs_of([unit.size for unit in units]):
        own = units[pack.start : pack.stop]
        name = fingerprint("counts", title, seen_by(packed), pack.start, own)
        tasks[name] = Task(own, sum(unit.size or 0 for unit in own))
    found = Receipts(passes.area.scan, list[int], "prepare").collect(
        passes.engine, f"Counting the tokens of {title}", packed.count_items, tasks, is_bookkeeping=True
    )
    return list(spans_of(units, [count for counts in found for count in counts], packed.length))
