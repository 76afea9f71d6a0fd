"""One pass over some units, to profile them, count their rows and keep what cannot be read again."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.scan_cache import ScanCache
from airflow_tfrecord.pipeline.scan_unit import Header, ScanReceipt, UnitScanner, changed_while_read
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.inference.profile import Profile, total_profile
from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.beam import PCOLLECTION, Beam, Collected
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.bad_records import SetAside, check_limit, in_fixed_order, set_aside
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.packing import WORTH_A_TASK, packs_of
from airflow_tfrecord.staging.receipts import Receipts, WorkItem, map_over
from airflow_tfrecord.steps.batch import ADDED_ROWS
from airflow_tfrecord.storage.checked import Stored, read_sealed
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.store import NotFoundError

# Opening a file and profiling its columns takes about as long as encoding this much.
_OPENING_BYTES = 8 << 10
# Parsing, and a step whose rows are worth keeping, take so many times as long as encoding.
_PARSING_COST, _STEP_COST = 4, 32
_READ_WHILE_WORKERS_START = 512 << 20


@dataclass(frozen=True)
class ScanResult:
    """
    What a scan found.

    :param reader: Reads the ``units`` again, unless they are in the spool.
    :param count: How many rows it has given a number, whether or not they are still there.
    :param unread: The columns that nothing needs.
    :param listed: The units that it was given, with those divided that the listing had left whole.
    """

    reader: Reader | None
    profile: Profile
    units: list[Unit]
    count: int
    set_aside: list[SetAside]
    notes: list[str]
    unread: set[str]
    listed: list[Unit]
    counts: dict[str, int]
    headers: list[Header]

    def beside(self, others: "Sequence[ScanResult]") -> "ScanResult":
        """Add what the scans of other rows have set aside and noted."""
        return dataclasses.replace(
            self,
            set_aside=[*(record for each in others for record in each.set_aside), *self.set_aside],
            notes=[*(note for each in others for note in each.notes), *self.notes],
        )

    def after(self, before: "ScanResult") -> "ScanResult":
        """Add what an earlier scan of the same rows has set aside, noted and counted."""
        counts = total_of([before.counts, self.counts])
        return dataclasses.replace(
            self, set_aside=before.set_aside + self.set_aside, notes=before.notes, counts=counts
        )


@dataclass(frozen=True)
class Scanner:
    """
    Runs the scans of one build.

    :param attempt: Names a series of retries. What users' code or a database gave is reused only within
        one, since nothing can tell whether it would give the same again.
    :param unrepeatable: The titles of the scans so far of which that is so.
    """

    engine: Engine
    area: Area
    attempt: str
    cache: ScanCache | None = None
    unrepeatable: list[str] = field(default_factory=list)

    @property
    def _receipts(self) -> Receipts[ScanReceipt]:
        # A file from the cache is checked as it is brought, and need not be read again for its receipt.
        is_intact = cache(partial(Stored.is_intact_in, folder=self.area.spool))
        return Receipts(
            self.area.scan, ScanReceipt, "prepare", lambda found: all(map(is_intact, found.spooled))
        )

    def scan_input(self, title: str, scanning: UnitScanner, units: list[Unit], runs_code: bool) -> ScanResult:
        """Scan the units of a listing."""
        if isinstance(source := scanning.reader, Collected):
            scanning = dataclasses.replace(scanning, reader=Collected())
            return _add_up(scanning, [PCOLLECTION], [self._collect(title, source, scanning)])
        return self.scan(f"Reading {title}", scanning, self.divided(source, title, units), runs_code)

    def divided(self, reader: Reader, title: str, units: list[Unit]) -> list[Unit]:
        """Put its parts in the place of each large file that the listing has left whole."""
        if not (large := [unit for unit in units if unit.dividing_cost]):
            return units
        divide = partial(self._divide, title, reader)
        parts = iter(self.cache.divided(reader, large, divide) if self.cache else divide(large))
        return [part for unit in units for part in (next(parts) if unit.dividing_cost else [unit])]

    def scan(
        self,
        title: str,
        scanning: UnitScanner,
        units: list[Unit],
        runs_code: bool,
        known: Collection[str] = (),
    ) -> ScanResult:
        """
        Scan some units. If that ``runs_code``, another series of retries does it again.

        :param known: The columns that it leaves out because an earlier scan has settled their types.
        """
        reader = scanning.reader
        attempt = self.attempt if runs_code or scanning.objects or reader._stays_in_task else None
        self.unrepeatable.extend([title] if attempt else [])
        has_code = isinstance(reader, Segment) and reader.runs_code

        def work_item(pack: range) -> WorkItem:
            own = [(units[index], index == 0 or units[index - 1].name != units[index].name) for index in pack]
            if reader._stays_in_task:
                return WorkItem(own, 0)
            # Nothing says how long the user's code takes.
            if attempt or has_code or own[0][0].size is None:
                return WorkItem(own, None)
            factor = _STEP_COST if isinstance(reader, Segment) else _PARSING_COST
            sizes = ((u.size or 0) * factor if scanning.keeps_rows else reader.scan_cost(u) for u, _ in own)
            return WorkItem(own, sum(sizes) + len(own) * _OPENING_BYTES)

        settings = fingerprint(title, reader._describe(), scanning.types, attempt, sorted(known))
        stored = self._receipts
        cached = self.cache.names(settings, reader, units) if self.cache and not attempt else None
        if self.cache and cached:
            # An entry for several units would be lost whenever one of them changed.
            packs, names = [range(at, at + 1) for at in range(len(units))], cached
            hits = self.cache.restore(stored, names)
        else:
            packs = packs_of([unit.size for unit in units], 0 if attempt or has_code else WORTH_A_TASK // 2)
            names = [fingerprint(settings, p.start, [on_any_machine(units[at]) for at in p]) for p in packs]
        items = dict(zip(names, map(work_item, packs), strict=True))
        receipts = stored.collect(self.engine, title, scanning, items, is_bookkeeping=True)
        if self.cache and cached:
            self.cache.keep(
                {name: own for name, own in zip(names, receipts, strict=True) if name not in hits}
            )
        divided = [
            unit
            for pack, receipt in zip(packs, receipts, strict=True)
            for unit in (units[pack.start : pack.stop] if receipt.divided is None else receipt.divided)
        ]
        return _add_up(scanning, divided, receipts)

    def _divide(self, title: str, reader: Reader, units: list[Unit]) -> list[list[Unit]]:
        costs = [unit.dividing_cost for unit in units]
        if self.engine.is_local and sum(costs) <= _READ_WHILE_WORKERS_START:
            return _divided(reader, units)
        receipts = Receipts(self.area.input, list[list[Unit]], "prepare")
        return map_over(self.engine, f"Dividing {title}", receipts, partial(_divided, reader), units, costs)

    def _collect(self, title: str, source: Collected, scanning: UnitScanner) -> ScanReceipt:
        """Keep the elements of a PCollection, unless the user's own pipeline has."""
        if not isinstance(source, Beam):
            if (found := read_sealed(self.area.collected(title), ScanReceipt)) is None:
                raise InvalidSpecError(
                    f'Nothing was written for "{title}". Finalize only after its pipeline has run to its end.'
                )
            return found
        from airflow_tfrecord.pipeline.collecting import collect_source

        receipts, name = self._receipts, fingerprint(title, self.attempt)
        if receipts.read_valid(name) is None:
            expand = partial(
                collect_source, source=source, scanning=scanning, receipt=receipts.location(name)
            )
            self.engine.run_pipeline(f"Reading {title}", expand, name)
        return receipts.required(name, receipts.read(name))


def _divided(reader: Reader, units: Sequence[Unit]) -> list[list[Unit]]:
    try:
        # As plain data, which they would be if they came from a worker or from the cache.
        return msgspec.json.decode(msgspec.json.encode([*map(reader._divided, units)]), type=list[list[Unit]])
    except NotFoundError as error:
        raise changed_while_read(error.args[0]) from None


def _add_up(scanning: UnitScanner, units: list[Unit], receipts: list[ScanReceipt]) -> ScanResult:
    """A first scan counts the rows. A segment only moves their numbers on, by the rows that it has added."""
    segment = scanning.reader if isinstance(scanning.reader, Segment) else None
    scans = [part for receipt in receipts for part in receipt.parts]
    placed, bad, file, in_file, in_all = [], [], None, 0, 0
    for unit, found in zip(units, scans, strict=True):
        own = unit.numbering
        in_file, file = in_file * (file == (name := (unit.name, own.split, own.copy))), name
        is_moved = own.after_steps or bool(segment and segment.runs_code)
        own = replace(
            own, first_row=own.first_row + in_file, position=own.position + in_all, after_steps=is_moved
        )
        if found.bad:
            bad += set_aside(replace(unit, numbering=own), found.bad)
            check_limit(bad, scanning.max_bad_records)
        for part in found.units:
            # An identity differs from one try to the next, and would give the build another id.
            placed.append(
                replace(part, numbering=own, spool=part.spool and replace(part.spool, identity=None))
            )
        count = found.counts.pop(ADDED_ROWS, 0) if segment else found.count
        in_file, in_all = in_file + count, in_all + count
    return ScanResult(
        None if scanning.keeps_rows and all(unit.spool for unit in placed) else scanning.reader,
        total_profile(receipt.profile for receipt in receipts),
        placed,
        in_all,
        in_fixed_order(bad, units[0]) if bad else [],
        [note for found in scans for note in found.notes],
        {name for receipt in receipts for name in receipt.unread},
        units,
        total_of(found.counts for found in scans if found.counts),
        [header for receipt in receipts for header in receipt.headers],
    )
