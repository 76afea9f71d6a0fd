"""The layout of a dataset's cache, and finding the entries that nothing uses any more."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import msgspec

from airflow_tfrecord.catalog.lifecycle import LIFECYCLE
from airflow_tfrecord.staging.names import Area, receipt_in, work_of
from airflow_tfrecord.storage.checked import content_hash, read_sealed, seal
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo

T = TypeVar("T")


class CacheUse(msgspec.Struct, frozen=True):
    """The entries that a split of one build uses. They stay while it runs, and while its version is kept."""

    version_dir: str
    staging: str
    keys: list[str]


@dataclass(frozen=True)
class DatasetCache:
    """``CACHE_DIR/NAME``. An entry is a receipt, ``KEY.json``, and any ``KEY-N.run`` and ``KEY.tallies``."""

    folder: Location

    @classmethod
    def of(
        cls, cache_dir: str | os.PathLike[str] | Literal[False] | None, name: str, dataset: Location
    ) -> "DatasetCache | None":
        """Find a dataset's cache, if it has one. On the same kind of store, it shares the Connection."""
        return cls(dataset.beside(cache_dir) / name) if cache_dir else None

    @classmethod
    def noted(cls, dataset: Location) -> "list[DatasetCache]":
        """Return the caches that a dataset's builds have used."""
        urls = (read_sealed(_notes_of(dataset) / name, str) for name in sorted(_notes_of(dataset).files()))
        return [cls(dataset.beside(url)) for url in urls if url]

    def _note_beside(self, dataset: Location) -> None:
        """Note that it holds rows of a dataset, so that erasing finds it."""
        receipt_in(_notes_of(dataset), content_hash(self.folder.url)).create(seal(self.folder.url))

    def clear(self) -> None:
        """Delete every entry, the receipts first."""
        files = self.entries.files()
        self.entries.each(
            lambda name: (self.entries / name).delete(), [n for n in files if n.endswith(".json")]
        )
        self.entries.delete_folder()

    @property
    def entries(self) -> Location:
        return self.folder / ".entries"

    @property
    def uses(self) -> Location:
        return self.folder / ".uses"

    def entry(self, key: str) -> Location:
        return receipt_in(self.entries, key)

    def keys(self) -> set[str | None]:
        return set(map(work_of, self.entries.files()))

    def note_use(self, version_dir: Location, area: Area, keys: Sequence[str]) -> None:
        """Note that a build uses some entries, so that cleaning leaves them and erasing finds them."""
        self._note_beside(version_dir.parent)
        use = CacheUse(version_dir.url, area.folder.url, list(keys))
        receipt_in(self.uses, content_hash(use)).write([seal(use)])

    def clean(
        self, is_alive: Callable[[CacheUse], bool], delete: Callable[[Location, list[FileInfo]], None]
    ) -> None:
        """Delete the entries that no living use lists."""
        files = [(key, file) for name, file in self.entries.files().items() if (key := work_of(name))]
        used, ended = self._used(is_alive)
        delete(self.entries, [file for key, file in files if key not in used and file.url.endswith(".json")])
        # A build notes its use before it looks for a receipt. So one that found a receipt above is seen now.
        used |= self._used(is_alive)[0]
        delete(
            self.entries, [file for key, file in files if key not in used and not file.url.endswith(".json")]
        )
        delete(self.uses, ended)

    def _used(self, is_alive: Callable[[CacheUse], bool]) -> tuple[set[str], list[FileInfo]]:
        used, ended = set(), []
        for name, file in self.uses.files().items():
            use = read_sealed(self.uses / name, CacheUse) if work_of(name) else None
            if use and is_alive(use):
                used.update(use.keys)
            elif use:
                ended.append(file)
        return used, ended


@dataclass(frozen=True)
class Memos:
    """Small findings about input files, which a later build then need not open. ``used`` lists their keys."""

    cache: DatasetCache
    used: list[str] = field(default_factory=list)

    def __call__(self, about: object, kind: type[T], find: Callable[[], T]) -> T:
        self.used.append(key := fingerprint(about))
        if (found := read_sealed(self.cache.entry(key), kind)) is None:
            self.cache.entry(key).write([seal(found := find())])
        return found


def _notes_of(dataset: Location) -> Location:
    return dataset / f"{LIFECYCLE}/caches"
