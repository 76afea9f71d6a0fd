"""The tasks of a build, from prepare to finalize. Each logs what it read, and what it wrote where."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from rich.filesize import decimal

from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.stages.order import Stages
from airflow_tfrecord.staging.results import Build, EncodedSplit, PlannedSplit, WrittenSplit, counted
from airflow_tfrecord.tasks.task import Lineage, Start, Subject, Task

if TYPE_CHECKING:
    from airflow_tfrecord.engine.engine import Engine

log = logging.getLogger(__name__)

XCom = dict[str, Any]
# A spec, or the output of the task that has prepared it.
Dataset = tuple[DatasetSpec, Start] | XCom


def prepare(task: Task, dataset: Dataset) -> XCom:
    """Pin the input, and infer the schema."""
    with _started(task, dataset, counter=task) as (build, _):
        return build.to_xcom()


def analyze(task: Task, dataset: Dataset, transform: Callable[[Any], Any] | None) -> XCom:
    """Fit the transform."""
    with _started(task, dataset) as (build, engine):
        [analyzed] = Stages(engine, [], transform).run(build, first="analyze", last="analyze")
    if analyzed.fitted != build.fitted:
        log.info("Read the input that is pinned in %s", build.files.prepared)
        log.info("Wrote the fitted transform to %s", build.files.folder)
    return analyzed.to_xcom()


def encode(task: Task, dataset: Dataset, split: str) -> XCom:
    """Encode a split. From a spec, do the work of the tasks before it too."""
    from airflow_tfrecord.staging.splits import check_split, load_runs

    if spec := dataset[0] if isinstance(dataset, tuple) else None:
        check_split(split, spec.split_names)
    with _started(task, dataset) as (build, engine):
        _expect_input(engine, build, split)
        [encoded] = Stages(engine, [split], spec.transform if spec else None).run(build, last="encode")
    if _has_work(build):
        runs, examples = load_runs(encoded.build, split), _some(encoded.num_examples, "example")
        log.info("Read the input of %s that is pinned in %s", split, build.files.prepared)
        log.info("Wrote %s, %s, as sorted runs to %s", examples, decimal(encoded.total_size), runs.folder)
        task.count(examples=encoded.num_examples, bytes=encoded.total_size, bad_records=len(runs.set_aside))
    return encoded.to_xcom()


def plan(task: Task, output: object) -> XCom:
    """Plan a split's shards."""
    encoded = EncodedSplit.from_xcom(output)
    planned = _run(task, "plan", encoded.build, encoded.split, encoded)
    if _has_work(encoded.build):
        log.info("Read the counts of %s of %s", _some(encoded.num_examples, "example"), encoded.split)
        log.info("Wrote the plan for %s to %s", _some(planned.num_shards, "shard"), planned.plan)
    return planned.to_xcom()


def write(task: Task, output: object) -> XCom:
    """Write a split's shards."""
    from airflow_tfrecord.staging.splits import load_plan

    planned = PlannedSplit.from_xcom(output)
    written = _run(task, "write", planned.build, planned.split, planned)
    if _has_work(planned.build):
        shards, folder = load_plan(planned), planned.build.split(planned.split).shards
        log.info("Read the runs of %s, as planned in %s", planned.split, planned.plan)
        log.info(
            "Wrote %s, %s, to %s", _some(planned.num_shards, "shard"), decimal(shards.total_size), folder
        )
        task.count(examples=sum(shard.length for shard in shards.shards), bytes=shards.total_size)
    return written.to_xcom()


def finalize(task: Task, output: object) -> XCom:
    """Check a split's shards."""
    written = WrittenSplit.from_xcom(output)
    split = _run(task, "finalize", written.planned.build, written.planned.split, written)
    if _has_work(split.build):
        folder = split.build.split(split.name).shards
        log.info("Read and checked %s: %s, in %s", split.name, counted(split.info, "example"), folder)
    return split.to_xcom()


def _run(task: Task, stage: str, build: Build, split: str, given: object) -> Any:
    task.tell(Subject(build.dataset))
    with task.engine(build.workers, build.worker_memory, build.runner) as engine:
        return Stages(engine, [split]).run(build, [given], stage, stage)[0]


def _expect_input(engine: Engine, build: Build, split: str) -> None:
    """Have the workers load Beam while the stage is imported here."""
    from airflow_tfrecord.staging.prepared import load_prepared

    sources = load_prepared(build).sources if _has_work(build) else []
    engine.expect([unit.size for source in sources if split in source.splits for unit in source.units])


def _has_work(build: Build) -> bool:
    from airflow_tfrecord.staging.unchanged import unchanged

    return unchanged(build) is None


def _report_input(task: Task, build: Build) -> None:
    """Log and count what prepare has read."""
    from airflow_tfrecord.staging.prepared import load_prepared
    from airflow_tfrecord.staging.unchanged import UNCHANGED

    if not _has_work(build):
        log.info("%s", UNCHANGED)
        return
    prepared = load_prepared(build)
    for source in prepared.sources:
        sizes = {
            (unit.root, file.name): file.size
            for each in source.with_tables
            for unit in each.files
            for file in unit.files
        }
        roots = ", ".join(sorted({str(root) for root, _ in sizes}))
        files = f": {_some(len(sizes), 'file')}, {decimal(sum(sizes.values()))}, in {roots}" if sizes else ""
        rows, kind = sum(unit.num_rows for unit in source.units), source.description["kind"]
        log.info("Read %s for %s from %s%s", _some(rows, "row"), ", ".join(source.splits), kind, files)
        task.count(examples=rows, bytes=sum(sizes.values()))
    task.count(bad_records=len(prepared.set_aside))
    log.info("Wrote the schema and the list of input to %s", build.files.prepared)


@contextmanager
def _started(task: Task, dataset: Dataset, counter: Task | None = None) -> Iterator[tuple[Build, Engine]]:
    """Yield the build and an engine. A later stage has counts of its own, and so gives no ``counter``."""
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
            build = prepare_dataset(spec, engine, run=start.run, attempt=start.attempt)
        task.tell(Lineage(build.inputs))
        _report_input(counter or Task(), build)
        yield replace(build, as_declared=list(start.as_declared), declared_by=start.task_id), engine


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
