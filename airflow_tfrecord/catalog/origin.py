"""Which DAG run published a version. It is kept beside the versions, whose own bytes never depend on that."""

import msgspec

from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location


class Origin(msgspec.Struct, frozen=True):
    """A task, and the ``content`` that it published. A version that has other content since is not its."""

    dag_id: str
    run_id: str
    task_id: str
    content: str


def origin_file(version_dir: Location) -> Location:
    """Return where a version's origin is noted."""
    return version_dir.parent / f".{version_dir.name}.origin.json"


def note_origin(version_dir: Location, origin: Origin) -> None:
    """Note which task has published a version."""
    origin_file(version_dir).write([seal(origin)])


def origin_of(version_dir: Location, content: str) -> Origin | None:
    """Return the task that published this content, if one did."""
    origin = read_sealed(origin_file(version_dir), Origin)
    return origin if origin and origin.content == content else None
