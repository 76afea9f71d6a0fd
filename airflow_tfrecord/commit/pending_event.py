"""
A note that a version's event has yet to be sent.

It is written before the version becomes visible, and deleted once Airflow has the event. So a task that
dies between the two leaves the note for its retry, and a rebuild that changed nothing finds none.
"""

from airflow_tfrecord.staging.prepared import staging_root
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location


def _note_of(version_dir: Location) -> Location:
    return staging_root(version_dir) / f"{version_dir.name}.unannounced"


def expect(version_dir: Location, content: str) -> None:
    """Note that this content is about to be published."""
    _note_of(version_dir).write([seal(content)])


def is_pending(version_dir: Location, content: str) -> bool:
    """Tell whether this content was published without its event being sent."""
    return read_sealed(_note_of(version_dir), str) == content


def acknowledge(version_dir: Location) -> None:
    """Note that the event was sent."""
    _note_of(version_dir).delete()
    staging_root(version_dir).delete_if_empty()
