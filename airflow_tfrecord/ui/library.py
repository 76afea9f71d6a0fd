"""The datasets that the page may show. Every path that it reads comes from here."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.catalog.origin import Origin, origin_file, origin_of
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import version_folders
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.provider.page_urls import page_key
from airflow_tfrecord.provider.site_defaults import data_dir_and_connection, setting
from airflow_tfrecord.spec.dataset import check_dataset, check_version
from airflow_tfrecord.storage.location import Location

# A key that is spelled with escapes matches too, and so counts as a class that is not stock.
_CLASS = re.compile(rb'"(?:pythonClassName|python_class_name|type)"\s*:\s*"([^"]*)"|\\u00[5-7]')


@dataclass(frozen=True)
class Dataset:
    """A dataset, or one of its configs, in a data dir."""

    root: Location
    name: str
    config: str | None

    @classmethod
    def at(cls, key: str, name: str, config: str | None) -> "Dataset":
        """Find what a URL names."""
        root = next((root for root in shown_data_dirs() if page_key(root) == key), None)
        if root is None:
            raise MissingInputError("That data dir is neither data_dir nor among ui_data_dirs in [tfrecord].")
        check_dataset(name, config)
        dataset = cls(root, name, config)
        dataset._check_inside(dataset.folder.url)
        return dataset

    @property
    def title(self) -> str:
        return f"{self.name}/{self.config}" if self.config else self.name

    @property
    def folder(self) -> Location:
        return self.root / self.title

    @property
    def link(self) -> str:
        return f"{page_key(self.root)}/{self.title}"

    @cached_property
    def version_names(self) -> list[str]:
        """Those that are unfinished too, the highest first."""
        return [folder.name for folder in version_folders(self.folder)]

    def open(self, name: str) -> Version:
        check_version(name)
        folder = self.folder / name
        self._check_inside(folder.url)
        files = folder.files()
        for file in files.values():
            self._check_inside(file.url)
        if DATASET_INFO not in files:
            raise MissingInputError(f"{self.title} has no version {name}.")
        return Version.open(folder)

    def origin(self, version: Version) -> Origin | None:
        self._check_inside(origin_file(version.folder).url)
        return origin_of(version.folder, version.manifest.content) if version.manifest else None

    def _check_inside(self, path: str) -> None:
        root = os.path.realpath(self.root.url)
        if self.root.is_local and os.path.commonpath([root, os.path.realpath(path)]) != root:
            raise MissingInputError(f"{self.title} has a link that leads out of its data dir.")


def shown_data_dirs() -> list[Location]:
    """Return the data dirs that the page shows."""
    paths = [setting("data_dir") or "", *(setting("ui_data_dirs") or "").split(",")]
    found = [Location.parse(*data_dir_and_connection(path, None)) for path in map(str.strip, paths) if path]
    return list({location.url: location for location in found}.values())


def datasets_in(root: Location) -> Iterator[Dataset]:
    """List each dataset and config that has versions."""
    for name in _folders_in(root):
        with suppress(InvalidSpecError, MissingInputError):
            plain = Dataset.at(page_key(root), name, None)
            yield from [plain] if plain.version_names else []
            for config in _folders_in(plain.folder):
                with suppress(InvalidSpecError, MissingInputError):
                    dataset = Dataset.at(page_key(root), name, config)
                    yield from [dataset] if dataset.version_names else []


def has_stock_features(version: Version) -> bool:
    """Tell whether TFDS can load the features without importing a module that a data file names."""
    if "features.json" not in version.files:
        return False
    names = _CLASS.findall((version.folder / "features.json").read())
    return all(name.startswith(b"tensorflow_datasets.core.features.") for name in names)


def _folders_in(folder: Location) -> list[str]:
    return sorted(map(folder.relative, folder.store.children(folder.url)[1]))
