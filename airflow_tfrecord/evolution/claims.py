"""
A build's part in the ledger.

Prepare claims the ids of its new classes, so that no other build takes them. Publish makes sure of them
before the version appears, and enters them as published afterwards.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.evolution.baseline import Baseline, read_schema
from airflow_tfrecord.evolution.ledger import Claim, Entry, Ledger, is_claiming
from airflow_tfrecord.schema.earlier import KnownClasses, classes_in
from airflow_tfrecord.schema.layout import Classes
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location

Known = dict[str, KnownClasses]


@dataclass(frozen=True)
class Claimant:
    """A build of ``version_dir`` that works in ``area``. ``input`` names what it has read."""

    version_dir: Location
    area: Area
    input: str
    baseline: Baseline

    @cached_property
    def ledger(self) -> Ledger:
        if self.baseline.start is None:
            return Ledger.nearest_to(self.version_dir)
        return Ledger(self.version_dir.parent, self.baseline.start)

    @property
    def may_be_publishing(self) -> bool:
        """Whether an earlier build of this version has begun to publish it, and not ended that."""
        return any(c.is_publishing and c.version == self.version_dir.name for c in self.ledger.read().claims)

    def known(self) -> Known:
        """Return the classes that have an id now."""
        return self._known_in(self._as_seen(self.ledger.read()))

    def claim(self, classes_given: Callable[[Known], Mapping[str, Classes]]) -> None:
        """Claim what a function makes of the known classes. It is asked again if another build came first."""
        settled = self._mark()

        def decide(stored: Entry) -> Entry:
            if not is_claiming(self.area):
                raise StagingError(f"Something has cleared {self.area.folder} while the build was prepared.")
            entry = self._as_seen(stored)
            known = self._known_in(entry)
            known = {
                p: replace(each, settled=min(each.settled, settled.get(p, 0))) for p, each in known.items()
            }
            new = {
                path: classes
                for path, classes in classes_given(known).items()
                if not entry.has(path, classes) and classes != self.baseline.own.get(path)
            }
            own = Claim(self.version_dir.name, self.area.folder.name, self.input, new)
            if own in entry.claims:
                return entry
            return entry.with_claims(lambda c: c.area != own.area or c.is_publishing, *[own] * bool(new))

        self.ledger.update(decide)

    def _mark(self) -> dict[str, int]:
        """
        Mark the build as one that claims, and return how many classes were published when it first was.

        Tasks that each prepare the same build thus agree, whatever is published between them.
        """
        settled = {path: known.settled for path, known in self.known().items()}
        if not is_claiming(self.area) and self.area.claim.stat():
            self.area.claim.delete()
        self.area.claim.create(seal(settled))
        first = read_sealed(self.area.claim, dict[str, int])
        return settled if first is None else first

    def _as_seen(self, entry: Entry) -> Entry:
        """Add what its neighbour shows, and leave out the builds of this version that it takes over from."""
        if self.baseline.neighbour:
            entry = entry.with_published(self.baseline.neighbour.classes)
        own = (self.area.folder.name, self.input)
        return entry.with_claims(
            lambda c: c.version != self.version_dir.name or c.is_publishing or (c.area, c.input) == own
        )

    def _known_in(self, entry: Entry) -> Known:
        given = self.baseline.schema.classes if self.baseline.schema else {}
        known = {}
        for path in {*given, *entry.published, *(path for claim in entry.claims for path in claim.classes)}:
            first = given.get(path)
            later = [each for each in entry.published.get(path, ()) if not first or each.extends(first)]
            published = later[-1] if later else first
            claimed = [each for each in entry.claimed(path) if not published or each.extends(published)]
            longest = max(filter(None, [published, *claimed]), key=lambda classes: classes.count)
            is_narrow = self.baseline.stays_narrow and (first or self.baseline.schema is None)
            settled = first if is_narrow else published
            known[path] = KnownClasses(longest, settled.count if settled else 0, self.baseline.own.get(path))
        return known


def confirm(build: Build, prepared: Prepared) -> None:
    """Make sure that no other class has taken an id of this build's, and that none will."""
    if prepared.schema is None or prepared.settled_classes is None or not (labels := labels_of(prepared)):
        return
    version, area, settled = build.version_dir.name, build.area.folder.name, prepared.settled_classes

    def decide(entry: Entry) -> Entry:
        new = {path: classes for path, classes in labels.items() if not entry.has(path, classes)}
        own = Claim(version, area, build.id, new, is_publishing=True)
        if not new or own in entry.claims:
            return entry
        for path in sorted(new.keys() & settled.keys()):
            others = [*entry.published.get(path, ()), *entry.claimed(path)]
            is_held = any(
                claim.area == area and claim.classes.get(path) == new[path] for claim in entry.claims
            )
            if not is_held and any(_has_taken(other, new[path], settled[path]) for other in others):
                raise StagingError(
                    f'This build gave up the ids of its new classes in "{path}" when it was rejected, '
                    "abandoned or built again, and other classes have them now."
                )
        build.area.claim.write([seal(settled)])
        return entry.with_claims(lambda claim: claim.area != area or claim.is_publishing, own)

    Ledger(build.version_dir.parent, prepared.schema.start).update(decide)


def enter_published(build: Build) -> None:
    """Enter the classes of a version that is visible, in place of the claims to them."""
    if (schema := read_schema(build.version_dir)).record and schema.classes:
        Ledger(build.version_dir.parent, schema.start).update(
            lambda entry: entry.with_published(schema.classes).with_claims(
                lambda claim: claim.area != build.area.folder.name
            )
        )


def labels_of(prepared: Prepared) -> dict[str, Classes]:
    """Return the classes that the version will show. A transform shows only the columns that it reads."""
    return classes_in(prepared.read_layout)


def _has_taken(other: Classes, own: Classes, settled: int) -> bool:
    """Tell whether two lists have gone on from the same ``settled`` classes in different ways."""
    is_related = other.names[:settled] == own.names[:settled]
    return is_related and not other.extends(own) and not own.extends(other)
