"""Cleaning: removing old versions, abandoned staging areas and unused cache entries, and nothing else."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta

from airflow_tfrecord.catalog.lifecycle import Change, State, aside_of, is_aside, record, state_of, this_user
from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.catalog.origin import identities_file, origin_file, request_file
from airflow_tfrecord.catalog.retention import removal_steps
from airflow_tfrecord.catalog.versions import is_complete, rank_of, version_folders
from airflow_tfrecord.commit.locking import Check, alone_at
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.staging.cache import CacheUse, DatasetCache
from airflow_tfrecord.staging.names import Staging, is_rejected, root_in, version_at_work_in
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo


def check_keep(keep: object) -> None:
    """Refuse what is no number of versions to keep."""
    if keep is not None and (type(keep) is not int or keep < 1):
        raise InvalidSpecError(f"keep must be a whole number of at least 1, not {keep!r}.")


def work_in(root: Location) -> Iterator[tuple[Location, list[FileInfo], timedelta]]:
    """Yield each area or rejected build of a staging root that has files, with those and the newest's age."""
    for area in map(root.at, root.store.children(root.url)[1]):
        if (version_at_work_in(area) or is_rejected(area)) and (files := list(area.store.walk(area.url))):
            yield area, files, timedelta(seconds=time.time() - max(file.modified for file in files))


def end_removal(version_dir: Location) -> None:
    """If a version that was removed, or had rows erased, has been published anew, note that."""
    change = Change("replace", version_dir.name, this_user())
    record(
        version_dir.parent,
        lambda state: change if change.version in {*state.removed, *state.erased} else None,
    )


@dataclass
class Cleaning:
    """One cleaning of a dataset, and what it has removed or, in a dry run, would remove."""

    keep: int | None
    abandoned_after: timedelta
    dry_run: bool
    with_configs: bool = True
    versions: list[str] = field(default_factory=list)
    in_use: dict[str, str] = field(default_factory=dict)
    staging: list[str] = field(default_factory=list)
    cache_files: int = 0
    num_bytes: int = 0

    def __post_init__(self) -> None:
        check_keep(self.keep)

    def run(self, dataset: Location, cache: DatasetCache | None) -> "Cleaning":
        """Clean a dataset's folder and those of its configs, each of which keeps its own versions."""
        inner = list(map(dataset.at, dataset.store.children(dataset.url)[1]))
        if not inner:
            raise MissingInputError(f"{dataset} holds no dataset. Give the folder that its versions are in.")
        configs = [folder for folder in inner if not VERSION.fullmatch(folder.name) and folder.name[0] != "."]
        for folder in [dataset, *configs * self.with_configs]:
            self._clean_staging(root_in(folder))
            self._drop_lapsed_claims(folder)
            self._clean_versions(folder, is_config=folder in configs)
        if cache:
            cache.clean(lambda use: self._is_alive(use, dataset), self._delete_from_cache)
        return self

    def lines(self) -> list[str]:
        """Say what was done."""
        verb = "Would remove" if self.dry_run else "Removed"
        lines = [f"{verb} {path}" for path in self.versions]
        lines += [f"{verb} the abandoned {path}" for path in self.staging]
        lines += [f"{verb} {self.cache_files:,} unused cache files"] * bool(self.cache_files)
        kept = [f"Kept {path}, as it {use}." for path, use in self.in_use.items()]
        return [*kept, *lines, f"{self.num_bytes:,} bytes in all." if lines else "Nothing to remove."]

    def _clean_staging(self, root: Location) -> None:
        for area, files, age in work_in(root):
            if age >= self.abandoned_after:
                self.staging.append(area.url)
                self.num_bytes += sum(file.size for file in files)
                if not self.dry_run:
                    area.delete_folder()

    def _drop_lapsed_claims(self, dataset: Location) -> None:
        """Do this before any version goes, as one whose publisher died may have yet to be entered."""
        from airflow_tfrecord.evolution.ledger import Ledger

        for ledger in () if self.dry_run else Ledger.all_of(dataset):
            ledger.update()

    def _is_busy(self, version_dir: Location) -> bool:
        """Tell whether a build is at this version, or an interrupted overwrite has yet to be undone."""
        staging = Staging.of_version(version_dir)
        files, folders = staging.root.store.children(staging.root.url)
        areas = [version_dir.at(url) for url in folders if url not in self.staging]
        is_at_work = any(version_at_work_in(area) == version_dir.name and area.has_files() for area in areas)
        return is_at_work or any(file.url == staging.replaced_is_whole.url for file in files)

    def _clean_versions(self, dataset: Location, *, is_config: bool) -> None:
        whole, state = 0, state_of(dataset)
        folders = {*version_folders(dataset), *(dataset / name for name in state.withdrawn)}
        for folder in sorted(folders, key=rank_of, reverse=True):
            if folder.name in state.withdrawn:
                if self.keep is not None and whole >= self.keep:
                    self._remove_withdrawn(folder, is_config=is_config)
                continue
            is_published = is_complete(folder)
            if is_published and (self.keep is None or whole < self.keep) and folder.name not in state.removed:
                # A damaged version stays, to be mended, but takes the place of no sound one.
                whole += self.keep is not None and self._is_whole(folder)
                continue
            present = folder.files()
            if (
                is_published != (DATASET_INFO in present)
                or self._is_busy(folder)
                or self._is_in_use(folder, state)
            ):
                continue
            with self._alone_at(folder) as check:
                # A build that has ended since the first look has changed the folder. Any other was busy.
                if folder.files() == present:
                    self._remove_version(folder, present, check, is_config=is_config)

    def _is_whole(self, version_dir: Location) -> bool:
        from airflow_tfrecord.catalog.condition import damage_of
        from airflow_tfrecord.catalog.version import Version

        with suppress(CorruptDatasetError):
            return damage_of(Version.open(version_dir), notes=not self.dry_run) is None
        return False

    def _is_in_use(self, version_dir: Location, state: State) -> bool:
        if use := state.use_of(version_dir.name):
            self.in_use[version_dir.url] = use
        return use is not None

    def _alone_at(self, version_dir: Location) -> AbstractContextManager[Check]:
        return nullcontext(lambda: None) if self.dry_run else alone_at(version_dir, settles=False)

    def _remove_withdrawn(self, version_dir: Location, *, is_config: bool) -> None:
        """Remove its files. It stays withdrawn, so that no backfill brings it back."""
        aside = aside_of(version_dir)
        if aside.files():
            with self._alone_at(version_dir) as check:
                # If it has files in its own folder too, it is on its way in or out.
                if not version_dir.files():
                    self._remove_version(aside, aside.files(), check, is_config=is_config)

    def _remove_version(
        self, folder: Location, present: dict[str, FileInfo], check: Check, *, is_config: bool
    ) -> None:
        try:
            steps = removal_steps(folder, present, is_config=is_config)
        except CorruptDatasetError:
            return
        if steps is not None and (is_aside(folder) or self._note_removal(folder, check)):
            self.versions.append(folder.url)
            for files in steps:
                check()
                self._delete(folder, files)
        elif present:
            return
        # This also finishes what a killed cleaning has left. TFDS would take an empty folder for a version.
        if not self.dry_run:
            for note in (origin_file, request_file, identities_file):
                note(folder).delete()
            folder.delete_if_empty()

    def _note_removal(self, version_dir: Location, check: Check) -> bool:
        """Enter it in the history, where of this and a promotion or a hold the later one loses."""

        def decide(state: State) -> Change | None:
            if version_dir.name in state.withdrawn or self._is_in_use(version_dir, state):
                return None
            check()
            return Change("remove", version_dir.name, this_user())

        return bool(
            decide(state_of(version_dir.parent)) if self.dry_run else record(version_dir.parent, decide)
        )

    def _is_alive(self, use: CacheUse, dataset: Location) -> bool:
        version_dir, staging = dataset.at(use.version_dir), dataset.at(use.staging)
        if staging.url not in self.staging and staging.has_files():
            return True
        # In this order, as publishing makes the version before it clears the staging area.
        return version_dir.url not in self.versions and is_complete(version_dir)

    def _delete_from_cache(self, folder: Location, files: list[FileInfo]) -> None:
        self.cache_files += len(files)
        self._delete(folder, files)

    def _delete(self, folder: Location, files: list[FileInfo]) -> None:
        self.num_bytes += sum(file.size for file in files)
        if not self.dry_run:
            folder.each(lambda file: folder.store.delete(file.url, file.identity), files)
