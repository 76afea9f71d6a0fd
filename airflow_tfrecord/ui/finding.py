"""Finding the datasets in some data dirs, with no more requests than the page that shows them needs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from airflow_tfrecord.catalog.listing import DOWNLOADS
from airflow_tfrecord.errors import DatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.ui.inventory import Inventory, versions_among
from airflow_tfrecord.ui.library import Dataset
from airflow_tfrecord.ui.reaching import folders_in

MOST_FOLDERS = 1000


class Found(NamedTuple):
    """A dataset, its versions, and its ``other`` folders. Or why they cannot be listed."""

    dataset: Dataset
    versions: list[str]
    other: list[str]
    problem: str = ""


@dataclass
class Search:
    """A search for the datasets whose titles hold each of some words. It leaves ``notices`` as it goes."""

    roots: list[Location]
    query: str
    notices: list[str] = field(default_factory=list)

    def results(self) -> Iterator[Found]:
        """Yield them by title. Folders are listed only a little ahead of what is taken."""
        named = [
            dataset
            for root, names in folders_in(self.roots, self.notices).items()
            for dataset in _datasets(root, [(name, None) for name in names if name != DOWNLOADS])
        ]
        named.sort(key=lambda dataset: dataset.name)
        if len(named) > MOST_FOLDERS:
            named = list(filter(self._matches, named))
        # Any bucket makes it worth asking several things at once.
        ahead = min(self.roots, key=lambda root: root.is_local).ahead
        candidates = self._with_configs(ahead(_listed, named))
        yield from filter(None, ahead(_with_versions, islice(candidates, MOST_FOLDERS)))
        if next(candidates, None):
            self.notices.append(f"Only the first {MOST_FOLDERS:,} folders were looked at. Search for a name.")

    def _with_configs(self, listed: Iterator[Found]) -> Iterator[Found | Dataset]:
        for found in listed:
            if self._matches(found.dataset):
                yield found
            configs = [(found.dataset.name, name) for name in found.other]
            yield from filter(self._matches, _datasets(found.dataset.root, configs))

    def _matches(self, dataset: Dataset) -> bool:
        return all(word in dataset.title.lower() for word in self.query.lower().split())


def _datasets(root: Location, names: Sequence[tuple[str, str | None]]) -> Iterator[Dataset]:
    for name, config in names:
        with suppress(InvalidSpecError, MissingInputError):
            yield Dataset(root, name, config)


def _listed(dataset: Dataset) -> Found:
    try:
        folders = dataset.folder.folder_names()
    except DatasetError as error:
        return Found(dataset, [], [], str(error))
    versions = versions_among(folders)
    return Found(dataset, versions, sorted(set(folders).difference(versions)))


def _with_versions(candidate: Found | Dataset) -> Found | None:
    """Pass over a folder that has no versions, not even withdrawn or rejected ones."""
    found = _listed(candidate) if isinstance(candidate, Dataset) else candidate
    has_any = found.problem or found.versions or Inventory.of(found.dataset, []).slugs
    return found if has_any else None
