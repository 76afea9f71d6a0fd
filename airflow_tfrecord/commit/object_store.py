"""
Making a version visible in a bucket, which cannot rename a folder.

Under a lease, the files are copied into place: the manifest first, which marks the folder as ours, and
``dataset_info.json`` last, which makes it a version. To overwrite, the old version is first copied aside.
Whoever next holds the lease undoes what an interrupted publisher left.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from airflow_tfrecord.catalog.manifest import DATASET_INFO, MANIFEST
from airflow_tfrecord.commit import existing
from airflow_tfrecord.commit.lease import Lease, leased
from airflow_tfrecord.errors import StorageError, StorageUnavailableError
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo

Files = Mapping[str, FileInfo]


def commit_in_object_store(build: Build, content: str, files: Callable[[], Files]) -> bool:
    """Publish the ``files`` if that is due, and tell whether it was."""
    with leased(Staging.of_version(build.version_dir), build.files.folder) as lease:
        folder = VersionFolder(build.version_dir, lease)
        folder.settle()
        if not existing.is_due(build.version_dir, content, overwrite=build.overwrite):
            return False
        staged = files()
        # An alias may lead here, so the version must not be gone even for a moment.
        if existing.needs_only_mending(build.version_dir, content):
            folder.mend(staged)
            return True
        folder.replace(staged)
        return True


class VersionFolder:
    """The folder of a version, to the holder of its lease."""

    def __init__(self, target: Location, lease: Lease) -> None:
        self._target = target
        self._lease = lease
        self._backup = Staging.of_version(target).replaced
        self._backup_is_whole = Staging.of_version(target).replaced_is_whole

    def settle(self) -> None:
        """Leave a whole version or none: bring back the old one if the new is unfinished, then drop it."""
        present, has_backup = self._listed(self._target), self._backup_is_whole.stat()
        if DATASET_INFO not in present and has_backup:
            self.fill(self._listed(self._backup))
        elif DATASET_INFO not in present and MANIFEST in present:
            self._empty()
        if backup := self._listed(self._backup):
            self._backup_is_whole.delete()
            self._delete(backup)

    def replace(self, files: Files) -> None:
        """Make the folder hold these files, or else what it holds now."""
        try:
            self.back_up()
            self.fill(files)
        except BaseException:
            with suppress(StorageError):
                self.settle()
            raise
        self.settle()

    def back_up(self) -> None:
        if old := self._listed(self._target):
            self._copy(old, self._backup)
            self._backup_is_whole.write([b""])

    def mend(self, files: Files) -> None:
        """Copy files over those that should hold the same."""
        self._lease.check()
        self._copy(files, self._target)

    def fill(self, files: Files) -> None:
        """Make the folder hold these files and no others."""
        # The last copy is made from the lease's folder, so a publisher that lost its lease cannot make it.
        self._copy(_only(files, DATASET_INFO), self._lease.folder)
        last = _only(self._listed(self._lease.folder), DATASET_INFO)
        self._empty(but=_without(files, DATASET_INFO))
        self._copy(_only(files, MANIFEST), self._target)
        self._copy(_without(files, MANIFEST, DATASET_INFO), self._target)
        sizes = {name: file.size for name, file in self._listed(self._target).items()}
        if sizes != {name: file.size for name, file in _without(files, DATASET_INFO).items()}:
            raise StorageUnavailableError(
                f"Something else wrote to {self._target} while it was being published."
            )
        self._copy(last, self._target)

    def _empty(self, but: Iterable[str] = ()) -> None:
        """Delete the folder's files, but for those that are about to be copied over."""
        present = _without(self._listed(self._target), *but)
        self._delete(_only(present, DATASET_INFO))
        self._delete(_without(present, MANIFEST, DATASET_INFO))
        self._delete(_only(present, MANIFEST))

    def _listed(self, folder: Location) -> Files:
        """List a folder, then check the lease, so that what is deleted by its identity was there under it."""
        files = {folder.relative(file.url): file for file in folder.store.walk(folder.url)}
        self._lease.check()
        return files

    def _copy(self, files: Files, folder: Location) -> None:
        folder.each(lambda name: folder.store.copy(files[name], (folder / name).url), files)

    def _delete(self, files: Files) -> None:
        def delete(file: FileInfo) -> None:
            # S3's identity is the same for the same bytes, so alone it would not spare a successor's file.
            self._lease.check()
            self._target.store.delete(file.url, file.identity)

        self._target.each(delete, files.values())


def _only(files: Files, name: str) -> Files:
    return {name: files[name]} if name in files else {}


def _without(files: Files, *names: str) -> Files:
    return {name: files[name] for name in files.keys() - names}
