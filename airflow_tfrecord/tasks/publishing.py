"""The tasks that make a version or an export visible."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple

from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.spec.export import ExportSpec
from airflow_tfrecord.spec.publishing import Publishing
from airflow_tfrecord.spec.runner import Runner
from airflow_tfrecord.staging.results import FinalizedSplit
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.tasks.task import Lineage, Start, Subject, Task

log = logging.getLogger(__name__)


class Published(NamedTuple):
    """A version, its ``summary`` for the tasks that follow, and its ``event`` if one is due."""

    version_dir: Location
    summary: dict[str, Any]
    event: dict[str, Any] | None


def publish(
    task: Task, outputs: list[Any], settings: Publishing | None, by: tuple[str, str, str]
) -> Published:
    """Publish the finalized splits. ``by`` has the ids of the DAG, the run and the task."""
    from airflow_tfrecord.catalog.origin import Origin, note_origin
    from airflow_tfrecord.stages.publish import content_of, publish_dataset
    from airflow_tfrecord.stages.publish.summary import summary_event, summary_lines, summary_xcom
    from airflow_tfrecord.staging.rejection import note_rejected_by

    splits = [FinalizedSplit.from_xcom(output) for output in outputs]
    if splits:
        build = splits[0].build
        task.tell(Subject(build.dataset))
        _warn_of_other_writer(build.version_dir, by[0])
        log.info("Reading the shards that are staged in %s", build.files.folder)
    try:
        published = publish_dataset(splits, settings, sends_event=True)
    except CheckFailedError:
        note_rejected_by(build.version_dir, Origin(*by, content_of(splits)))
        raise
    for line in summary_lines(published):
        log.info("%s", line)
    version_dir = splits[0].build.version_dir
    task.tell(Lineage(splits[0].build.inputs, version_dir.parent.url, version_dir.name, _types(version_dir)))
    if not published.changed:
        return Published(version_dir, summary_xcom(published), None)
    note_origin(version_dir, Origin(*by, content_of(splits)))
    _count(task, splits, published.bad_records)
    return Published(version_dir, summary_xcom(published), summary_event(published))


def acknowledge(task: Task, version_dir: Location) -> None:
    """Note that Airflow has the version's event."""
    from airflow_tfrecord.commit import pending_event

    pending_event.acknowledge(version_dir)


def export(task: Task, spec: ExportSpec, start: Start) -> dict[str, Any]:
    """Write plain TFRecord files."""
    from airflow_tfrecord.exporting.files import export_area, run_export
    from airflow_tfrecord.exporting.summary import export_lines

    task.tell(Subject(Location.parse(spec.output).name))
    area = export_area(spec, start.run)
    with task.engine(spec.workers, spec.worker_memory, Runner()) as engine, start.skipping_if_empty():
        info, split = run_export(spec, engine, area, start.attempt)
    log.info("Read %s", ", ".join(split.build.inputs) or type(spec.source).__name__)
    for line in export_lines(info):
        log.info("%s", line)
    task.tell(Lineage(split.build.inputs, info.path))
    if info.changed:
        _count(task, [split], info.bad_records)
    return split.to_xcom() | {"path": info.path, "changed": info.changed, "bad_records": info.bad_records}


def _count(task: Task, splits: list[FinalizedSplit], bad_records: int) -> None:
    examples, size = sum(split.num_examples for split in splits), sum(split.num_bytes for split in splits)
    task.count(examples=examples, bytes=size, bad_records=bad_records)


def _warn_of_other_writer(version_dir: Location, dag_id: str) -> None:
    from airflow_tfrecord.catalog.origin import other_writer

    if other := other_writer(version_dir, dag_id):
        log.warning(
            'The DAG "%s" also writes to %s, where it published %s. Readers of the latest version get '
            "the data of either. Give each DAG a dataset name or a config of its own.",
            other[1].dag_id,
            version_dir.parent,
            other[0],
        )


def _types(version_dir: Location) -> dict[str, str]:
    from airflow_tfrecord.catalog.version import Version
    from airflow_tfrecord.schema.layout import Group, describe

    layout = Version.open(version_dir).layout
    return {name: describe(node) for name, node in layout.fields.items()} if isinstance(layout, Group) else {}
