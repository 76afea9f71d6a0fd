"""The pipeline for an analyzer that is the user's own PTransform. It reads what the pass has kept for it."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import msgspec
import pyarrow as pa

from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.sizes import BATCH_ROWS
from airflow_tfrecord.statistics import accumulators
from airflow_tfrecord.storage.checked import Stored, read_checked, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform import own
from airflow_tfrecord.transform.kinds import Kind


def run_ptransform(
    ptransform: Any,
    folder: Location,
    files: list[Stored],
    node: str,
    kinds: list[Kind],
    declared: Sequence[Any],
    receipt: Location,
    root: Any,
    context: WorkerContext,
) -> None:
    """Make the pipeline that stores the transform's outputs in ``receipt``."""
    listed = root | "List" >> beam.Create(list(map(msgspec.json.encode, files)))
    outputs = (
        listed | "Read" >> beam.FlatMap(_batches, context, folder, node, kinds) | "Analyze" >> ptransform
    )
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    own.check_count(outputs, declared)
    numbered = [
        output | f"Number {index}" >> beam.Map(_numbered, index) for index, output in enumerate(outputs)
    ]
    start = root | "Start" >> beam.Create([(0, (-1, None))])
    gathered = (*numbered, start) | "Join" >> beam.Flatten() | "Gather" >> beam.GroupByKey()
    gathered | "Sign" >> beam.Map(_sign, context, declared, receipt)


def _batches(
    file: bytes, context: WorkerContext, folder: Location, node: str, kinds: list[Kind]
) -> Iterator[Any]:
    context.enter()
    with context.reporting():
        units = msgspec.msgpack.decode(
            read_checked(folder, msgspec.json.decode(file, type=Stored), "analyze")
        )
    for unit in units:
        for batch in accumulators.from_bytes(unit[node]).to_batches(BATCH_ROWS):
            yield tuple(map(own.as_numpy, batch.columns, kinds))


def _numbered(output: Any, index: int) -> tuple[int, Any]:
    return 0, (index, output)


def _sign(
    group: Any,
    context: WorkerContext,
    declared: Sequence[Any],
    receipt: Location,
) -> None:
    context.enter()
    with context.reporting():
        outputs = [(index, output) for index, output in group[1] if index >= 0]
        if sorted(index for index, _ in outputs) != list(range(len(declared))):
            raise InvalidSpecError(
                "Each PCollection that an analyzer of your own returns must have one element."
            )
        arrays = {str(index): own.as_declared(output, *declared[index]) for index, output in outputs}
        receipt.write(
            [seal({name: accumulators.to_bytes(pa.table([a], ["output"])) for name, a in arrays.items()})]
        )
