"""
A note that a version's event has yet to be sent.

It is written before the version becomes visible, and deleted once Airflow has the event. So a task that
dies between the two leaves the note for its retry, and a rebuild that changed nothing finds none.
"""

from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location


def expect(version_dir: Location, content: str) -> None:
    """Note that this content is about to be published."""
    Staging.of_version(version_dir).pending_event.write([seal(content)])


def is_pending(version_dir: Location, content: str) -> bool:
    """Tell whether this content was published without its event being sent."""
    return read_sealed(Staging.of_version(version_dir).pending_event, str) == content


def acknowledge(version_dir: Location) -> None:
    """Note that the event was sent."""
    Staging.of_version(version_dir).pending_event.delete()
    Staging.of_version(version_dir).root.delete_if_empty()
