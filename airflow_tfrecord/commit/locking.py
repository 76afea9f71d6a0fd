"""One at a time at a version: whoever publishes, promotes, holds, withdraws or removes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from airflow_tfrecord.commit import disk, object_store
from airflow_tfrecord.commit.lease import leased
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.storage.location import Location

# Raises if the caller has stalled, and another has taken its place.
Check = Callable[[], None]


@contextmanager
def alone_at(version_dir: Location, *, settles: bool = True) -> Iterator[Check]:
    """
    Take the lock or the lease that a publisher takes.

    :param settles: First end any overwrite that was interrupted.
    """
    if version_dir.is_local:
        with disk.locked(version_dir.parent):
            if settles:
                disk.settle(version_dir)
            yield lambda: None
        return
    with leased(Staging.of_version(version_dir), version_dir) as lease:
        if settles:
            object_store.VersionFolder(version_dir, lease).settle()
        yield lease.check
