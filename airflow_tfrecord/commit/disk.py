"""Making a version visible on disk: its folder is put together under ``.staging``, then renamed."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from airflow_tfrecord.commit import existing
from airflow_tfrecord.errors import StorageUnavailableError
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.local import LocalStore
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import REQUESTS_AT_ONCE, FileInfo


def commit_on_disk(build: Build, content: str, files: Callable[[], Mapping[str, FileInfo]]) -> bool:
    """Publish the ``files`` if that is due, and tell whether it was."""
    disk, target = LocalStore(), build.version_dir
    staging = Staging.of_version(target)
    is_due = partial(existing.is_due, target, content, overwrite=build.overwrite)
    # The draft is not in the build's area, which another build of the same spec may clear at any moment.
    replaced, draft = staging.replaced, staging.new_draft()

    with locked(target.parent) as is_alone:
        settle(target)
        for folder in disk.children(staging.root.url)[1] if is_alone else ():
            if staging.is_draft(folder):
                disk.delete_folder(folder)
        if not is_due():
            return False
        # An alias may lead here, so the folder must not be gone even for a moment.
        if existing.needs_only_mending(target, content):
            _copy_all(files(), target)
            return True
        try:
            _copy_all(files(), draft)
            if build.overwrite:
                disk.rename_folder(target.url, replaced.url)
            is_renamed = disk.rename_folder(draft.url, target.url)
        finally:
            settle(target)
            disk.delete_folder(draft.url)
        # Where there are no locks, the rename alone picks the winner, and the loser finds out here.
        if not is_renamed and is_due():
            raise StorageUnavailableError(
                f"{target} is in the way, and is not a published version. Remove it."
            )
        return is_renamed


def _copy_all(files: Mapping[str, FileInfo], folder: Location) -> None:
    """Each copy waits for the disk, which serves many such requests as fast as one."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        each = pool.map if len(files) > 4 * REQUESTS_AT_ONCE else map
        list(each(lambda name: folder.store.copy(files[name], (folder / name).url), files))


def settle(version_dir: Location) -> None:
    """End an overwrite: bring the old version back if the new one is not in place, else drop it."""
    disk, staging = LocalStore(), Staging.of_version(version_dir)
    if os.path.isdir(staging.replaced.url) and not disk.rename_folder(staging.replaced.url, version_dir.url):
        # Renamed first, so that half of it can never be brought back.
        disk.rename_folder(staging.replaced.url, staging.discarded.url)
    disk.delete_folder(staging.discarded.url)


@contextmanager
def locked(folder: Location) -> Iterator[bool]:
    """Keep other publishers out, if the file system can. The lock ends with its holder."""
    descriptor, is_locked = None, False
    try:
        with suppress(OSError):
            descriptor = os.open(folder.url, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            is_locked = True
        yield is_locked
    finally:
        if descriptor is not None:
            os.close(descriptor)
