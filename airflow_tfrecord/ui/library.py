"""The datasets that the page may show. Every path that it reads comes from here."""

import os
from contextlib import suppress
from dataclasses import dataclass

from airflow_tfrecord.errors import MissingInputError
from airflow_tfrecord.provider.page_urls import page_key, shown_data_dirs
from airflow_tfrecord.spec.dataset import check_dataset
from airflow_tfrecord.storage.location import Location


class NotShownError(MissingInputError):
    """The data dir is not among those that the page shows."""


@dataclass(frozen=True)
class Dataset:
    """A dataset, or one of its configs, in a data dir."""

    root: Location
    name: str
    config: str | None

    def __post_init__(self) -> None:
        check_dataset(self.name, self.config)
        self.inside(self.root / self.title)

    @classmethod
    def at(cls, key: str, title: str) -> "Dataset":
        """Find what a URL names."""
        root = next((root for root in shown_data_dirs() if page_key(root) == key), None)
        if root is None:
            raise NotShownError(key)
        name, _, config = title.strip("/").partition("/")
        return cls(root, name, config or None)

    @property
    def title(self) -> str:
        return f"{self.name}/{self.config}" if self.config else self.name

    @property
    def folder(self) -> Location:
        return self.root / self.title

    @property
    def link(self) -> str:
        return f"{page_key(self.root)}/{self.title}"

    def inside(self, path: Location) -> Location:
        """Return a path, unless it leads out of the data dir."""
        if self.root.is_local:
            root = os.path.realpath(self.root.url)
            if os.path.commonpath([root, os.path.realpath(path.url)]) != root:
                raise MissingInputError(f"{self.title} has a link that leads out of its data dir.")
        return path

    def all_inside(self, folder: Location) -> Location:
        """Return a folder, unless it or one of its files leads out of the data dir."""
        if self.inside(folder).is_local:
            # Whoever reads the folder next says why it cannot be listed.
            with suppress(OSError), os.scandir(folder.url) as entries:
                for entry in filter(os.DirEntry.is_symlink, entries):
                    self.inside(folder.at(entry.path))
        return folder
