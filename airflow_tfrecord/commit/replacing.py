"""Giving a published or withdrawn version other files, whole or not at all."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from airflow_tfrecord.catalog.lifecycle import aside_of, state_of
from airflow_tfrecord.commit import disk
from airflow_tfrecord.commit.lease import Lease, leased
from airflow_tfrecord.commit.object_store import VersionFolder
from airflow_tfrecord.commit.withdrawal import finish_withdrawal
from airflow_tfrecord.errors import StorageError
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.storage.local import LocalStore
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo


@dataclass(frozen=True)
class Replacement:
    """The ``folder`` in which a version's files lie, and an empty one for the ``draft`` of its new ones."""

    folder: Location
    draft: Location
    lease: Lease | None

    @property
    def check(self) -> Callable[[], None]:
        return self.lease.check if self.lease else lambda: None

    def commit(self, files: Mapping[str, FileInfo]) -> None:
        """Put the draft's files in place."""
        if self.lease:
            VersionFolder(self.folder, self.lease).replace(files)
        # An alias may lead here, so the folder should not be gone even for a moment.
        elif not LocalStore().swap_folders(self.draft.url, self.folder.url):
            try:
                LocalStore().rename_folder(self.folder.url, Staging.of_version(self.folder).replaced.url)
                LocalStore().rename_folder(self.draft.url, self.folder.url)
            finally:
                disk.settle(self.folder)


@contextmanager
def replacing(version_dir: Location) -> Iterator[Replacement]:
    """Be alone at a version, with all ended or deleted that an interrupted change has left of it."""
    staging = Staging.of_version(version_dir)
    with disk.locked(version_dir.parent) if version_dir.is_local else leased(staging, version_dir) as held:
        lease = held if isinstance(held, Lease) else None
        for folder in (version_dir, aside_of(version_dir)):
            VersionFolder(folder, lease).settle() if lease else disk.settle(folder)
        for url in filter(staging.is_draft, staging.root.store.children(staging.root.url)[1]):
            staging.root.at(url).delete_folder()
        replacement = Replacement(version_dir, staging.new_draft(), lease)
        finish_withdrawal(version_dir, replacement.check)
        if version_dir.name in state_of(version_dir.parent).withdrawn:
            replacement = Replacement(aside_of(version_dir), replacement.draft, lease)
        try:
            yield replacement
        except BaseException:
            with suppress(StorageError):
                replacement.draft.delete_folder()
            raise
        replacement.draft.delete_folder()
        staging.root.delete_if_empty()
