"""
The ledger of class ids: those that are published, and those that builds under way have claimed.

Each fresh start has one, in ``.lifecycle/classes/START``. Its files are numbered, and each holds the whole
state. Only one writer can create the next number, so a change is atomic, and the loser of a race decides
again.
"""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.catalog.lifecycle import LIFECYCLE, aside_of
from airflow_tfrecord.catalog.versions import is_complete, rank_of
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.evolution.baseline import read_schema
from airflow_tfrecord.schema.layout import Classes
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.staging.names import ABANDONED_AFTER, Area, root_in
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location

# The ledger of the versions that no fresh start comes before.
_FIRST = "first"
_ENTRY = re.compile(r"(\d{10})\.json")
# A listing that races with some writers still has to find one.
_KEPT_ENTRIES = 16


def is_claiming(area: Area) -> bool:
    """Tell whether the build in an area has neither failed nor been abandoned since it made its claim."""
    mark = area.claim.stat()
    return mark is not None and time.time() - mark.modified < ABANDONED_AFTER.total_seconds()


class Claim(msgspec.Struct, frozen=True):
    """
    The classes that a build is going to publish. It lapses with the mark in the build's ``area``.

    :param is_publishing: Whether the version may appear at any moment.
    """

    version: str
    area: str
    input: str
    classes: dict[str, Classes]
    is_publishing: bool = False


class Entry(msgspec.Struct, frozen=True):
    """
    The state of a ledger.

    :param published: The longest classes of each label. There are several only if ``features`` or
        ``schema_from`` gave some version other ids, and the latest come last.
    """

    published: dict[str, list[Classes]] = {}
    claims: list[Claim] = []

    def has(self, path: str, classes: Classes) -> bool:
        return any(each.extends(classes) for each in self.published.get(path, ()))

    def with_published(self, labels: Mapping[str, Classes]) -> "Entry":
        added = {
            path: [*(each for each in self.published.get(path, ()) if not classes.extends(each)), classes]
            for path, classes in labels.items()
            if not self.has(path, classes)
        }
        return replace(self, published=self.published | added)

    def with_claims(self, is_kept: Callable[[Claim], bool], *added: Claim) -> "Entry":
        return replace(self, claims=[*filter(is_kept, self.claims), *added])

    def claimed(self, path: str) -> list[Classes]:
        return [claim.classes[path] for claim in self.claims if path in claim.classes]


@dataclass(frozen=True)
class Ledger:
    """The ids of a ``dataset`` since the fresh ``start`` that a manifest names, or since it began."""

    dataset: Location
    start: str

    @classmethod
    def all_of(cls, dataset: Location) -> list["Ledger"]:
        """Return those that a dataset has, the earliest first."""
        names = (dataset / f"{LIFECYCLE}/classes").folder_names()
        starts = ["" if name == _FIRST else name for name in names if name == _FIRST or VERSION.match(name)]
        return sorted((cls(dataset, start) for start in starts), key=lambda ledger: ledger._rank)

    @classmethod
    def nearest_to(cls, version_dir: Location) -> "Ledger":
        """Return the one for a version that has no other to follow, as when all are withdrawn."""
        ledgers = cls.all_of(version_dir.parent) or [cls(version_dir.parent, "")]
        return [ledgers[0], *(each for each in ledgers if each._rank <= rank_of(version_dir))][-1]

    def read(self) -> Entry:
        """Return what holds now."""
        return self._without_lapsed(self._latest()[1])

    def update(self, decide: Callable[[Entry], Entry] = lambda entry: entry) -> None:
        """Apply a change, until the latest entry has it. Claims that have lapsed go with any change."""
        while True:
            numbers, stored = self._latest()
            if (entry := decide(self._without_lapsed(stored))) == stored:
                return
            file = self._file(numbers[-1] + 1 if numbers else 1)
            # Success proves nothing: a writer that was paused may have made a file anew that was deleted.
            file.store.create_through(file.url, seal(entry))
            for number in numbers[:-_KEPT_ENTRIES]:
                self._file(number).delete()

    def end_publishing(self, version_dir: Location) -> None:
        """Note that nobody is publishing a version. The caller has to hold its lock."""

        def decide(entry: Entry) -> Entry:
            claims = [
                replace(c, is_publishing=False) if c.version == version_dir.name else c for c in entry.claims
            ]
            return replace(entry.with_published(self._classes_of(version_dir)), claims=claims)

        self.update(decide)

    @property
    def _rank(self) -> list[int]:
        return rank_of(self.dataset / self.start.partition("-")[0]) if self.start else []

    @property
    def _folder(self) -> Location:
        return self.dataset / f"{LIFECYCLE}/classes/{self.start or _FIRST}"

    def _file(self, number: int) -> Location:
        return self._folder / f"{number:010}.json"

    def _latest(self) -> tuple[list[int], Entry]:
        while numbers := sorted(
            int(found[1]) for found in map(_ENTRY.fullmatch, self._folder.files()) if found
        ):
            if (entry := read_sealed(file := self._file(numbers[-1]), Entry)) is not None:
                return numbers, entry
            if file.stat():
                raise CorruptDatasetError(
                    f"{file} is damaged, so it is not known which class ids are taken. "
                    "Delete it, while no build is under way, to go on from the entry before."
                )
        return [], Entry()

    def _without_lapsed(self, entry: Entry) -> Entry:
        # In this order, as publishing makes the version before it clears the staging area.
        lapsed = [
            claim for claim in entry.claims if not is_claiming(Area(root_in(self.dataset) / claim.area))
        ]
        for claim in (claim for claim in lapsed if claim.is_publishing):
            entry = entry.with_published(self._classes_of(self.dataset / claim.version))
        return entry.with_claims(lambda claim: claim not in lapsed)

    def _classes_of(self, version_dir: Location) -> Mapping[str, Classes]:
        """Return those of a version whose publisher may have died before it could enter them."""
        for folder in filter(is_complete, (version_dir, aside_of(version_dir), version_dir)):
            with suppress(CorruptDatasetError, InvalidSpecError, MissingInputError):
                schema = read_schema(folder)
                return schema.classes if schema.record and schema.start == self.start else {}
        return {}
