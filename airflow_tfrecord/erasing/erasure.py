"""One erasure: every version of a dataset and of its configs, and then all else that may hold the rows."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.catalog.condition import damage_of
from airflow_tfrecord.catalog.integrity import note_identities
from airflow_tfrecord.catalog.lifecycle import Change, State, record, state_of, this_user
from airflow_tfrecord.catalog.listing import files_of
from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.catalog.origin import note_origin, origin_of, request_file
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import is_complete, rank_of, version_folders
from airflow_tfrecord.commit.cleaning import work_in
from airflow_tfrecord.commit.replacing import Replacement, replacing
from airflow_tfrecord.erasing.matching import Target
from airflow_tfrecord.erasing.rewriting import Found, Rewriter, search
from airflow_tfrecord.erasing.traces import traces_beside, traces_in
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError, NotErasedError
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.names import ABANDONED_AFTER, is_rejected, root_in
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.location import Location


@dataclass
class Erasure:
    """
    What was erased or, in a dry run, would be.

    :param versions: The number of examples, by the folder of each version that had any.
    :param removed: The rejected builds, staging areas and caches that were deleted.
    :param problems: What could not be searched or cleaned, a sentence for each.
    """

    dry_run: bool
    versions: dict[str, int] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def num_examples(self) -> int:
        return sum(self.versions.values())

    def lines(self) -> list[str]:
        """Say what was done, and what not."""
        erased, removed = ("Would erase", "Would remove") if self.dry_run else ("Erased", "Removed")
        lines = [f"{erased} {n:,} example{'s' * (n != 1)} from {path}" for path, n in self.versions.items()]
        lines = [
            *(lines or ["No version has such an example."]),
            *(f"{removed} {path}" for path in self.removed),
        ]
        return [*lines, *self.problems]


def erase(
    dataset_dir: str | os.PathLike[str],
    *,
    column: str,
    values: Any,
    reason: str,
    dry_run: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    abandoned_after: timedelta = ABANDONED_AFTER,
) -> Erasure:
    """
    Remove the rows with some values from all that is stored of a dataset. If interrupted, call it again.

    Raises ``NotErasedError``, once all else is done, if something could not be searched or cleaned.

    :param dataset_dir: The folder that holds its versions, or its configs.
    :param column: A column, or a field such as ``"user/email"``.
    :param values: The values, which have to be equal to those stored. They are not recorded.
    :param reason: Why, for the history.
    :param dry_run: Only count, and return the problems instead of raising them.
    :param cache_dir: A cache to clear, beside those that builds have noted.
    :param abandoned_after: How long a staging area has to be untouched not to count as a running build.
    """
    dataset = Location.parse(dataset_dir)
    eraser = Eraser(Target.of(column, values), reason, this_user(), abandoned_after, Erasure(dry_run))
    return eraser.run(dataset, cache_dir)


@dataclass(frozen=True)
class Eraser:
    """Does one erasure, ``by`` someone, and notes in ``done`` what it does."""

    target: Target
    reason: str
    by: str
    abandoned_after: timedelta
    done: Erasure
    # For each version that was searched, the values that its column could have held.
    _readable: list[set[bytes]] = field(default_factory=list, repr=False)

    def run(self, dataset: Location, cache_dir: Any) -> Erasure:
        if not isinstance(self.reason, str) or not self.reason.strip() or self.target.is_in(self.reason):
            raise InvalidSpecError(
                "reason must be some text that says why. It is stored, so leave the values out."
            )
        folders = _with_configs(dataset)
        versions = [version for folder in folders for version in _versions_in(folder)]
        for version_dir in () if self.done.dry_run else versions:
            self._stop_if_held(version_dir)
        for version_dir in versions:
            try:
                self._erase_version(version_dir)
            except (CorruptDatasetError, InvalidSpecError) as error:
                self.done.problems.append(f"{version_dir} could not be searched. {error}")
        unread = [
            n for n, own in enumerate(self.target.values, 1) if not any(own in r for r in self._readable)
        ]
        if unread and self._readable:
            self.done.problems.append(
                f'Value number {unread[0]} does not fit the type of "{self.target.column}" in any version, '
                "or can be read in two ways. Write it as the query command shows such values."
            )
        for folder in folders:
            self._remove_work(folder)
            self.done.problems += traces_beside(folder, self.target)
        caches = [
            DatasetCache.of(cache_dir, dataset.name, dataset),
            *(c for f in folders for c in DatasetCache.noted(f)),
        ]
        for cache in dict.fromkeys(cache for cache in caches if cache and cache.entries.has_files()):
            self.done.removed.append(cache.entries.url)
            if not self.done.dry_run:
                cache.clear()
        if self.done.problems and not self.done.dry_run:
            raise NotErasedError("\n".join(["The erasure is not complete.", *self.done.lines()]))
        return self.done

    def _stop_if_held(self, version_dir: Location) -> None:
        state = state_of(version_dir.parent)
        if state.holds_on(version_dir.name) and is_complete(version_dir):
            found = search(Version.open(version_dir), self.target)
            for problem in _holds(version_dir, state, found):
                raise NotErasedError(f"Nothing was erased. {problem}")

    def _erase_version(self, version_dir: Location) -> None:
        if self.done.dry_run:
            self._look_at(version_dir, files_of(version_dir, state_of(version_dir.parent)))
            return
        with replacing(version_dir) as replacement:
            if looked_at := self._look_at(version_dir, replacement.folder):
                self._rewrite(version_dir, *looked_at, replacement)

    def _look_at(self, version_dir: Location, folder: Location) -> tuple[Version, Found] | None:
        """Search a version, and return it if it is to be rewritten."""
        if not is_complete(folder):
            unfinished = f"{folder} has files, but no {DATASET_INFO} by which to search them. Delete it."
            self.done.problems += [unfinished] * folder.has_files()
            return None
        version = Version.open(folder)
        if damage := damage_of(version, notes=False):
            raise CorruptDatasetError(f"{damage} Mend it first, or delete it.")
        found = search(version, self.target)
        self.done.problems += traces_in(version, self.target)
        if leaf := self.target.leaf_in(version):
            self._readable.append(self.target.readable_as(leaf))
        holds = list(_holds(version_dir, state_of(version_dir.parent), found))
        self.done.problems += holds
        if found.examples and (self.done.dry_run or not holds):
            self.done.versions[folder.url] = found.examples
        return (version, found) if (found.shards or found.lists) and not holds else None

    def _rewrite(
        self, version_dir: Location, version: Version, found: Found, replacement: Replacement
    ) -> None:
        files = Rewriter(version, self.target, found, replacement.draft).run()
        content = version.manifest.content if version.manifest else content_hash(version.info)
        change = Change(
            "erase", version_dir.name, self.by, reason=self.reason, content=content, examples=found.examples
        )

        def decide(state: State) -> Change | None:
            """An earlier try may have come as far as this."""
            replacement.check()
            last = state.erased.get(version_dir.name)
            return None if last and replace(last, at=change.at, by=self.by) == change else change

        # From here on, no build of the version is taken for the same again.
        record(version_dir.parent, decide)
        request_file(version_dir).delete()
        origin = origin_of(version_dir, content)
        replacement.commit(files)
        if new := Version.open(replacement.folder).manifest:
            if replacement.folder == version_dir:
                note_identities(version_dir, new.content)
            if origin:
                note_origin(version_dir, replace(origin, content=new.content))

    def _remove_work(self, dataset: Location) -> None:
        for area, _, age in work_in(root_in(dataset)):
            if not is_rejected(area) and age < self.abandoned_after:
                self.done.problems.append(
                    f"A build may be running in {area}. Erase again once it has ended or, if it has failed "
                    f"for good, with abandoned_after set to 0."
                )
            else:
                self.done.removed.append(area.url)
                if not self.done.dry_run:
                    area.delete_folder()


def _with_configs(dataset: Location) -> list[Location]:
    inner = [dataset.at(url) for url in sorted(dataset.store.children(dataset.url)[1])]
    if not inner or VERSION.fullmatch(dataset.name):
        raise MissingInputError(f"{dataset} holds no dataset. Give the folder that its versions are in.")
    configs = [folder for folder in inner if not VERSION.fullmatch(folder.name) and folder.name[0] != "."]
    for latest in (found[0] for found in map(version_folders, configs) if found and is_complete(found[0])):
        if Version.open(latest).info.config_name is None:
            raise InvalidSpecError(f"{dataset} holds several datasets. Give the folder of one.")
    return [dataset, *configs]


def _versions_in(dataset: Location) -> list[Location]:
    """An interrupted overwrite may have left a version nowhere but in the staging folder."""
    staged = (VERSION.match(name) for name in root_in(dataset).folder_names())
    names = {*state_of(dataset).withdrawn, *(found[0] for found in staged if found)}
    return sorted({*version_folders(dataset), *(dataset / name for name in names)}, key=rank_of)


def _holds(version_dir: Location, state: State, found: Found) -> Iterator[str]:
    for hold in state.holds_on(version_dir.name) if found.shards or found.lists else ():
        yield (
            f"{version_dir} is held by {hold.by} until {hold.until:%Y-%m-%d %H:%M:%S} UTC. To end that, run "
            f"airflow-tfrecord release {version_dir}"
        )
