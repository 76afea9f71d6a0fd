"""
Keeping what the scan of a unit gives in the dataset's cache: its receipt, and its files of the spool.

A later build puts those into its own staging area, and there finds the unit done, as a retry would.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

from airflow_tfrecord import steps
from airflow_tfrecord.pipeline.declarations import features_identity
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.scan_unit import ScanReceipt
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.sources.base import Reader, is_built_in
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.names import Area, run_name
from airflow_tfrecord.staging.receipts import Receipts, sign
from airflow_tfrecord.steps.base import Step
from airflow_tfrecord.storage.checked import Stored, content_hash, read_sealed, seal
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError


@dataclass(frozen=True)
class ScanCache:
    """The cache, for a build of ``version_dir``. Its ``settings`` name all but its paths and its version."""

    cache: DatasetCache
    version_dir: Location
    area: Area
    settings: str

    @classmethod
    def of(
        cls, cache: DatasetCache, version_dir: Location, area: Area, plans: Sequence[Plan], settings: object
    ) -> "ScanCache | None":
        """Nothing says what a subclass of the user's goes by, so a build with one keeps no scans."""
        inner = [each for plan in plans for each in plan.walk()]
        read = (plan.source for plan in inner if plan.source.user_function is None)
        if not all(map(is_built_in, [*read, *(step for plan in inner for step in plan.steps)])):
            return None
        # Of another segment's steps, it only matters which columns they need.
        described = [
            [
                encoded([describe_source(plan.source), *(step.for_manifest() for step in plan.steps)]),
                features_identity(plan.listing.features),
            ]
            for plan in inner
        ]
        return cls(cache, version_dir, area, content_hash(described, settings))

    def names(self, scan: str, reader: Reader, units: Sequence[Unit]) -> list[str] | None:
        """Name each unit's entry, unless their rows depend on more than their files and their steps."""
        own = list(_steps_of(reader))
        are_public = all(type(step) is getattr(steps, type(step).__name__, None) for step in own)
        if not are_public or not all(unit.files or unit.spool for unit in units):
            return None
        settings = fingerprint(self.settings, scan, encoded([step.describe() for step in own]))
        names = [fingerprint(settings, on_any_machine(unit.renumbered(position=0))) for unit in units]
        return names if len(set(names)) == len(names) else None

    def divided(
        self, reader: Reader, units: list[Unit], divide: Callable[[list[Unit]], list[list[Unit]]]
    ) -> list[list[Unit]]:
        """Return the parts of each large file. Only those that no earlier build has divided are read."""
        names = [fingerprint(self.settings, "parts", reader._describe(), unit) for unit in units]
        self.cache.note_use(self.version_dir, self.area, names)
        known = self.cache.entries.each(lambda name: read_sealed(self.cache.entry(name), list[Unit]), names)
        new = iter(divide([unit for unit, parts in zip(units, known, strict=True) if parts is None]))
        found = [next(new) if parts is None else parts for parts in known]
        for name, parts in compress(zip(names, found, strict=True), [parts is None for parts in known]):
            self.cache.entry(name).write([seal(parts)])
        return found

    def restore(self, receipts: Receipts[ScanReceipt], names: Sequence[str]) -> set[str]:
        """Bring the entries that there are into the staging area, and return the names of the sound ones."""
        self.cache.note_use(self.version_dir, self.area, names)

        def bring(name: str) -> bool:
            receipt = read_sealed(self.cache.entry(name), ScanReceipt)
            with suppress(NotFoundError):
                for entry, file in self._files(name, receipt) if receipt else ():
                    _copy(entry, self.area.spool / file.name)
                if receipt and receipts.are_intact(receipt):
                    sign(receipts.folder, name, receipt)
                    return True
            return False

        keys = self.cache.keys()
        stored = [name for name in names if name in keys]
        return set(compress(stored, self.cache.entries.each(bring, stored)))

    def keep(self, receipts: Mapping[str, ScanReceipt]) -> None:
        """Store entries, each with its receipt last."""

        def store(name: str) -> None:
            for entry, file in self._files(name, receipts[name]):
                _copy(self.area.spool / file.name, entry)
            self.cache.entry(name).write([seal(receipts[name])])

        self.cache.entries.each(store, receipts)

    def _files(self, name: str, receipt: ScanReceipt) -> list[tuple[Location, Stored]]:
        return [(self.cache.entries / run_name(name, at), file) for at, file in enumerate(receipt.spooled)]


def _steps_of(reader: Reader | None) -> Iterator[Step]:
    if isinstance(reader, Segment):
        yield from _steps_of(reader.reader)
        yield from reader.steps


def _copy(source: Location, target: Location) -> None:
    if source.store is not target.store:
        target.write([source.read()])
    elif file := source.stat():
        target.store.copy(file, target.url)
    else:
        raise NotFoundError(source.url)
