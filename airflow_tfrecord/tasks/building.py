"""The tasks of a build, from prepare to finalize. Each logs what it read, and what it wrote where."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from rich.filesize import decimal

from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.staging.results import Build, EncodedSplit, PlannedSplit, WrittenSplit
from airflow_tfrecord.tasks.task import Lineage, Start, Subject, Task

if TYPE_CHECKING:
    from airflow_tfrecord.engine.engine import Engine
    from airflow_tfrecord.staging.unchanged import Built

log = logging.getLogger(__name__)

XCom = dict[str, Any]
# A spec, or the output of the task that has prepared it.
Dataset = tuple[DatasetSpec, Start] | XCom


def prepare(task: Task, dataset: Dataset) -> XCom:
    """Pin the input, and settle the schema."""
    with _prepared(task, dataset, is_alone=True) as (build, _):
        return build.to_xcom()


def analyze(task: Task, dataset: Dataset, transform: Callable[[Any], Any] | None) -> XCom:
    """Fit the transform."""
    with _prepared(task, dataset) as (build, engine):
        return (build if _unchanged(build) else _analyzed(build, engine, transform)).to_xcom()


def encode(task: Task, dataset: Dataset, split: str) -> XCom:
    """Encode a split. From a spec, do the work of the tasks before it too."""
    from airflow_tfrecord.stages.encode import check_split, encode_split
    from airflow_tfrecord.staging.splits import load_runs

    spec = dataset[0] if isinstance(dataset, tuple) else None
    if spec:
        check_split(split, spec.split_names)
    with _prepared(task, dataset) as (build, engine):
        if built := _unchanged(build):
            check_split(split, list(built.bucket_lengths))
            return built.encoded(build, split).to_xcom()
        build = _analyzed(build, engine, spec.transform) if spec else build
        encoded = encode_split(build, split, engine)
    runs, size = load_runs(build, split), decimal(encoded.total_size)
    log.info("Read the input of %s that is pinned in %s", split, build.files.prepared)
    log.info("Wrote %s, %s, as sorted runs to %s", _some(encoded.num_examples, "example"), size, runs.folder)
    task.count(examples=encoded.num_examples, bytes=encoded.total_size, bad_records=len(runs.set_aside))
    return encoded.to_xcom()


def plan(task: Task, output: object) -> XCom:
    """Plan a split's shards."""
    from airflow_tfrecord.stages.plan import plan_shards

    encoded = EncodedSplit.from_xcom(output)
    task.tell(Subject(encoded.build.dataset))
    if built := _unchanged(encoded.build):
        return built.planned(encoded.build, encoded.split).to_xcom()
    planned = plan_shards(encoded)
    log.info("Read the counts of %s of %s", _some(encoded.num_examples, "example"), encoded.split)
    log.info("Wrote the plan for %s to %s", _some(planned.num_shards, "shard"), planned.plan)
    return planned.to_xcom()


def write(task: Task, output: object) -> XCom:
    """Write a split's shards."""
    from airflow_tfrecord.stages.write import write_shards
    from airflow_tfrecord.staging.splits import load_plan

    planned = PlannedSplit.from_xcom(output)
    build = planned.build
    task.tell(Subject(build.dataset))
    if built := _unchanged(build):
        return built.written(build, planned.split).to_xcom()
    shards = load_plan(planned)
    with task.engine(build.workers, build.worker_memory, build.runner) as engine:
        written = write_shards(planned, engine)
    folder = build.split(planned.split).shards
    log.info("Read the runs of %s, as planned in %s", planned.split, planned.plan)
    log.info("Wrote %s, %s, to %s", _some(planned.num_shards, "shard"), decimal(shards.total_size), folder)
    task.count(examples=sum(shard.length for shard in shards.shards), bytes=shards.total_size)
    return written.to_xcom()


def finalize(task: Task, output: object) -> XCom:
    """Check a split's shards."""
    from airflow_tfrecord.stages.finalize import finalize_split
    from airflow_tfrecord.stages.publish.summary import counted

    written = WrittenSplit.from_xcom(output)
    task.tell(Subject(written.planned.build.dataset))
    if built := _unchanged(written.planned.build):
        return built.finalized(written.planned.build, written.planned.split).to_xcom()
    split = finalize_split(written)
    folder = split.build.split(split.name).shards
    log.info("Read and checked %s: %s, in %s", split.name, counted(split.info, "example"), folder)
    return split.to_xcom()


def _unchanged(build: Build) -> Built | None:
    from airflow_tfrecord.staging.unchanged import UNCHANGED, unchanged

    if built := unchanged(build):
        log.info("%s", UNCHANGED)
    return built


def _report_input(task: Task, build: Build) -> None:
    """Log and count what prepare has read."""
    from airflow_tfrecord.staging.prepared import load_prepared

    if _unchanged(build):
        return
    prepared = load_prepared(build)
    for source in prepared.sources:
        sizes = {(unit.root, file.name): file.size for unit in source.files for file in unit.files}
        roots = ", ".join(sorted({str(root) for root, _ in sizes}))
        files = f": {_some(len(sizes), 'file')}, {decimal(sum(sizes.values()))}, in {roots}" if sizes else ""
        rows, kind = sum(unit.num_rows for unit in source.units), source.description["kind"]
        log.info("Read %s for %s from %s%s", _some(rows, "row"), ", ".join(source.splits), kind, files)
        task.count(examples=rows, bytes=sum(sizes.values()))
    task.count(bad_records=len(prepared.set_aside))
    log.info("Wrote the schema and the list of input to %s", build.files.prepared)


@contextmanager
def _prepared(task: Task, dataset: Dataset, *, is_alone: bool = False) -> Iterator[tuple[Build, Engine]]:
    """Yield the build and a running engine."""
    if not isinstance(dataset, tuple):
        build = Build.from_xcom(dataset)
        task.tell(Subject(build.dataset))
        task.tell(Lineage(build.inputs))
        with task.engine(build.workers, build.worker_memory, build.runner) as engine:
            yield build, engine
        return

    from airflow_tfrecord.stages.prepare import prepare_dataset

    spec, start = dataset
    task.tell(Subject(spec.name))
    with task.engine(spec.workers, spec.worker_memory, spec._runner) as engine:
        with start.skipping_if_empty():
            build = prepare_dataset(
                spec, engine, run=start.run, attempt=start.attempt, is_alone=is_alone, may_recognize=True
            )
        task.tell(Lineage(build.inputs))
        # A later stage has counts of its own, under the same tags.
        _report_input(task if is_alone else Task(), build)
        yield replace(build, as_declared=list(start.as_declared)), engine


def _analyzed(build: Build, engine: Engine, transform: Callable[[Any], Any] | None) -> Build:
    from airflow_tfrecord.stages.analyze import analyze_dataset

    analyzed = analyze_dataset(build, engine, transform)
    if analyzed.fitted != build.fitted:
        log.info("Read the input that is pinned in %s", build.files.prepared)
        log.info("Wrote the fitted transform to %s", build.files.folder)
    return analyzed


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
