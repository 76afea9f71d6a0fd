"""The tasks that promote and remove published versions, and erase rows from them."""

import logging
from datetime import timedelta
from itertools import islice
from typing import Any

from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.storage.checked import FORMAT
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.tasks.task import Subject, Task

log = logging.getLogger(__name__)

_MOST_LISTED = 100


def promote(task: Task, version_dir: Location, alias: str, by: str, rollback: bool) -> dict[str, Any]:
    """Point an alias at a version."""
    from airflow_tfrecord.catalog.version import Version
    from airflow_tfrecord.commit.aliases import point

    change, is_new = point(version_dir, alias, by, may_roll_back=rollback)
    task.tell(Subject(Version.open(version_dir).info.name))
    # An earlier try may have died before Airflow had its event.
    changed = is_new or (change.by, change.version) == (by, version_dir.name)
    if changed:
        before = f", and no longer at {change.previous}" if change.previous else ""
        log.info('"%s" now points at %s%s', alias, version_dir, before)
    elif change.version != version_dir.name:
        log.info(
            '"%s" stays at the higher version %s. To move it back, set rollback=True', alias, change.version
        )
    else:
        log.info('"%s" points at %s already', alias, version_dir)
    return {
        "format": FORMAT,
        "path": (version_dir.parent / change.version).url,
        "version": change.version,
        "alias": alias,
        "previous": change.previous if changed else change.version,
        "changed": changed,
    }


def clean(
    task: Task, name: str, dataset: Location, cache: DatasetCache | None, cleaning: Cleaning
) -> dict[str, Any]:
    """Remove what is no longer needed."""
    task.tell(Subject(name))
    done = cleaning.run(dataset, cache)
    for line in done.lines():
        log.info("%s", line)
    return {
        "format": FORMAT,
        "versions": done.versions[:_MOST_LISTED],
        "num_versions": len(done.versions),
        "num_bytes": done.num_bytes,
        "in_use": list(done.in_use)[:_MOST_LISTED],
    }


def erase(
    task: Task,
    name: str,
    dataset: Location,
    cache_dir: Any,
    rows: tuple[str, Any],
    why: tuple[str, str, timedelta, bool],
) -> dict[str, Any]:
    """Erase the ``rows`` with some values in a column. ``why`` has the reason, the task and the settings."""
    from airflow_tfrecord.erasing.erasure import Eraser, Erasure
    from airflow_tfrecord.erasing.matching import Target

    task.tell(Subject(name))
    reason, by, abandoned_after, dry_run = why
    done = Eraser(Target.of(*rows), reason, by, abandoned_after, Erasure(dry_run)).run(dataset, cache_dir)
    for line in done.lines():
        log.info("%s", line)
    versions = dict(islice(done.versions.items(), _MOST_LISTED))
    return {"format": FORMAT, "num_examples": done.num_examples, "versions": versions}
