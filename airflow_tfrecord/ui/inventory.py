"""A dataset's versions, with those that are withdrawn or rejected, and what state each is in."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from airflow_tfrecord.catalog.condition import Condition, Health, condition_of
from airflow_tfrecord.catalog.lifecycle import Change, State, history_folder, state_of
from airflow_tfrecord.catalog.listing import STILL_IN_PLACE, files_of
from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.catalog.version import Info
from airflow_tfrecord.errors import DatasetError, MissingInputError
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.staging.names import REJECTED, Staging, root_in
from airflow_tfrecord.staging.rejection import rejection_in
from airflow_tfrecord.ui.library import Dataset

# How a URL names a version. One that is published may have been built again, and rejected.
SLUG = re.compile(rf"{VERSION.pattern}({re.escape(REJECTED)})?")
# Above the latest version, so many may be unfinished.
MOST_TRIED = 10
_NOT_ON_RECORD = "What it failed is not on record here. The log of its task has it."
_PASSED_OVER = ("unfinished", "missing", "withdrawn")


@dataclass(frozen=True)
class Entry:
    """A version, as a list shows it. ``reasons`` say why it is in its state."""

    slug: str
    state: Health | Literal["withdrawn", "rejected"]
    reasons: list[str]
    info: Info | None
    written: datetime | None
    aliases: list[Change]
    holds: list[Change]
    withdrawal: Change | None

    @property
    def name(self) -> str:
        return name_of(self.slug)


@dataclass(frozen=True)
class Inventory:
    """The versions of a dataset. ``problems`` say which of its records could not be read."""

    dataset: Dataset
    versions: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    state: State = field(default_factory=State)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, dataset: Dataset, versions: list[str] | None = None, *, with_state: bool = True
    ) -> "Inventory":
        """Take stock. The ``versions`` in the dataset's folder may have been listed already."""
        try:
            versions = versions_among(dataset.folder.folder_names()) if versions is None else versions
        except DatasetError as error:
            return cls(dataset, problems=[f"The versions cannot be listed. {error}"])
        rejected, state, problems = [], State(), []
        try:
            staged = dataset.inside(root_in(dataset.folder)).folder_names()
            rejected = [name for name in staged if SLUG.fullmatch(name) and name.endswith(REJECTED)]
        except DatasetError as error:
            problems.append(f"Versions that failed their checks cannot be shown. {error}")
        try:
            if with_state:
                dataset.all_inside(history_folder(dataset.folder))
                state = state_of(dataset.folder)
        except DatasetError as error:
            problems.append(f"Aliases, holds and withdrawals cannot be shown. {error}")
        return cls(dataset, versions, rejected, state, problems)

    @property
    def slugs(self) -> list[str]:
        """All that there are, the highest first."""
        aliased = [change.version for change in self.state.aliases.values()]
        return sorted(
            {*self.versions, *self.rejected, *self.state.withdrawn, *aliased}, key=rank, reverse=True
        )

    @property
    def proposed(self) -> list[str]:
        """The versions to compare unless others are chosen, the highest first."""
        published = [name for name in self.versions if name not in self.state.withdrawn]
        return list(dict.fromkeys([*published, *self.slugs]))

    def has_before(self, version: str) -> bool:
        return any(rank(name) < rank(version) for name in [*self.versions[-1:], *self.state.withdrawn])

    def latest(self, below: str | None = None) -> Entry | None:
        """Return the highest version that is neither withdrawn nor unfinished, or else any highest."""
        names = [name for name in self.versions if below is None or rank(name) < rank(below)]
        entries = map(self.entry, names[:MOST_TRIED])
        if found := next((entry for entry in entries if entry.state not in _PASSED_OVER), None):
            return found
        return next((self.entry(s) for s in self.slugs if below is None or rank(s) < rank(below)), None)

    def entry(self, slug: str) -> Entry:
        try:
            return self.examine(slug)[0]
        except DatasetError as error:
            return self._entry(slug, Condition("unreadable", [str(error)]), [])

    def examine(self, slug: str) -> tuple[Entry, Condition]:
        """Look at a version's folder."""
        if not SLUG.fullmatch(slug):
            raise MissingInputError(f"{self.dataset.title} has no version {slug}.")
        version_dir = self.dataset.folder / name_of(slug)
        if slug.endswith(REJECTED):
            folder = self.dataset.all_inside(Staging.of_version(version_dir).rejected)
            found, rejection = condition_of(folder), rejection_in(folder)
            return self._entry(slug, found, rejection.failures if rejection else [_NOT_ON_RECORD]), found
        folder = self.dataset.all_inside(files_of(version_dir, self.state))
        is_half_withdrawn = slug in self.state.withdrawn and folder == version_dir
        found = condition_of(folder)
        return self._entry(slug, found, [STILL_IN_PLACE] * is_half_withdrawn), found

    def _entry(self, slug: str, found: Condition, reasons: list[str]) -> Entry:
        withdrawal, info_file = self.state.withdrawn.get(slug), found.files.get(DATASET_INFO)
        # Only a whole version can be promoted or held.
        if found.health == "unfinished" and self.state.use_of(slug):
            found = Condition("damaged", [f"{self.dataset.folder / slug / DATASET_INFO} is missing."])
        is_rejected = slug.endswith(REJECTED) and found.health != "missing"
        return Entry(
            slug,
            "rejected" if is_rejected else "withdrawn" if withdrawal else found.health,
            [*([str(withdrawal.reason)] if withdrawal else []), *reasons, *found.problems],
            found.version.info if found.version else None,
            datetime.fromtimestamp(info_file.modified, UTC) if info_file else None,
            [self.state.aliases[alias] for alias in self.state.aliases_of(slug)],
            self.state.holds_on(slug),
            withdrawal,
        )


def name_of(slug: str) -> str:
    """Return the version that a slug stands for."""
    return slug.removesuffix(REJECTED)


def versions_among(names: list[str]) -> list[str]:
    """Return the names that are versions, the highest first."""
    return sorted(filter(VERSION.fullmatch, names), key=rank, reverse=True)


def rank(slug: str) -> tuple[list[int], str]:
    """Return what orders versions. A build that was rejected came after any that is published."""
    return [int(part) for part in slug.split(".")[:3]], slug
