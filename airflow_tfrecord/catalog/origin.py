"""Which DAG run published a version. It is kept beside the versions, whose own bytes never depend on that."""

import msgspec

from airflow_tfrecord.catalog.versions import version_folders
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location

# So a warning ends some versions after a dataset has moved to another DAG.
_MOST_ASKED = 10


class Origin(msgspec.Struct, frozen=True):
    """A task, and the ``content`` that it published. A version that has other content since is not its."""

    dag_id: str
    run_id: str
    task_id: str
    content: str


def origin_file(version_dir: Location) -> Location:
    """Return where a version's origin is noted."""
    return version_dir.parent / f".{version_dir.name}.origin.json"


def request_file(version_dir: Location) -> Location:
    """Return where it is noted what a version was built from."""
    return version_dir.parent / f".{version_dir.name}.request.json"


def identities_file(version_dir: Location) -> Location:
    """Return where it is noted which files are known to be right."""
    return version_dir.parent / f".{version_dir.name}.files.json"


def note_origin(version_dir: Location, origin: Origin) -> None:
    """Note which task has published a version."""
    origin_file(version_dir).write([seal(origin)])


def origin_of(version_dir: Location, content: str) -> Origin | None:
    """Return the task that published this content, if one did."""
    origin = read_sealed(origin_file(version_dir), Origin)
    return origin if origin and origin.content == content else None


def other_writer(version_dir: Location, dag_id: str) -> tuple[str, Origin] | None:
    """Return one of the highest versions that another DAG published, if there is one, with its origin."""
    folders = [version_dir, *version_folders(version_dir.parent)[:_MOST_ASKED]]
    origins = version_dir.each(lambda folder: read_sealed(origin_file(folder), Origin), folders)
    found = zip((folder.name for folder in folders), origins, strict=True)
    return next(((name, origin) for name, origin in found if origin and origin.dag_id != dag_id), None)
