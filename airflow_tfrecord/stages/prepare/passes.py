"""One pass over some units, to profile them, count their rows and keep what cannot be reread."""

import dataclasses
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.beam import PCOLLECTION, Beam, Collected
from airflow_tfrecord.sources.lakehouse.reader import TableReader
from airflow_tfrecord.sources.mapped import Mapped
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.prepare.scan_unit import Header, Reading, Scanned
from airflow_tfrecord.staging.bad_records import SetAside, check_limit, in_fixed_order, set_aside
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.packing import WORTH_A_TASK, packs_of
from airflow_tfrecord.staging.receipts import Receipts, Task
from airflow_tfrecord.steps.packed import Packed
from airflow_tfrecord.steps.stepped import Stepped
from airflow_tfrecord.storage.checked import read_sealed
from airflow_tfrecord.storage.fingerprint import fingerprint

# Opening a file and profiling its columns takes about as long as encoding this much.
_OPENING_BYTES = 8 << 10


@dataclass(frozen=True)
class Pass:
    """
    What a pass found.

    :param reader: Reads the ``units`` again, unless they are in the spool.
    :param count: The rows that have a number, whether or not they are still there.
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

    def after(self, before: "Pass") -> "Pass":
        """Add what an earlier pass over the same rows has set aside, noted and counted."""
        counts = total_of([before.counts, self.counts])
        return dataclasses.replace(
            self, set_aside=before.set_aside + self.set_aside, notes=before.notes, counts=counts
        )


@dataclass(frozen=True)
class Passes:
    """
    Runs the passes of one build.

    :param attempt: Names a series of retries. What users' code or a database gave is reused only within
        one, since nothing can tell whether it would give the same again.
    :param unrepeatable: The titles of the passes so far of which that is so.
    """

    engine: Engine
    area: Area
    max_bad_records: int
    attempt: str
    unrepeatable: list[str] = field(default_factory=list)

    @property
    def _receipts(self) -> Receipts[Scanned]:
        def are_intact(found: Scanned) -> bool:
            files = [unit.spool for part in found.parts for unit in part.units if unit.spool]
            return all(file.is_intact_in(self.area.spool) for file in files)

        return Receipts(self.area.scan, Scanned, "prepare", are_intact)

    def collect(self, title: str, source: Collected, reading: Reading) -> Pass:
        """Keep the elements of a PCollection."""
        receipts = self._receipts
        if not isinstance(source, Beam):
            if (found := read_sealed(self.area.collected(title), Scanned)) is None:
                raise InvalidSpecError(
                    f'Nothing was written for "{title}". Finalize only after its pipeline has run to its end.'
                )
            return self._add_up(reading, [PCOLLECTION], [found])
        from airflow_tfrecord.stages.prepare.collecting import collect_source

        name = fingerprint(title, self.attempt)
        if receipts.read_valid(name) is None:
            expand = partial(collect_source, source=source, reading=reading, receipt=receipts.location(name))
            self.engine.run_pipeline(f"Reading {title}", expand, name)
        return self._add_up(reading, [PCOLLECTION], [receipts.required(name, receipts.read(name))])

    def run(self, title: str, reading: Reading, units: list[Unit], *, runs_code: bool) -> Pass:
        """Read some units."""
        reader = reading.reader
        seen = seen_by(reader)
        attempt = self.attempt if runs_code or reading.objects or reader._stays_in_task else None
        self.unrepeatable.extend([title] if attempt else [])

        def task(pack: range) -> Task:
            own = [(units[index], index == 0 or units[index - 1].name != units[index].name) for index in pack]
            if reader._stays_in_task:
                return Task(own, 0)
            # Nothing says how long the user's code takes.
            if attempt or own[0][0].size is None:
                return Task(own, None)
            # Parsing is slower than encoding as many bytes.
            sizes = (
                reader.scan_cost(unit) if not reading.keeps_rows else (unit.size or 0) * 4 for unit, _ in own
            )
            return Task(own, sum(sizes) + len(own) * _OPENING_BYTES)

        packs = packs_of([unit.size for unit in units], 0 if attempt else WORTH_A_TASK // 2)
        named = list(map(on_any_machine, units))
        tasks = {
            fingerprint(title, seen, pack.start, named[pack.start : pack.stop], attempt): task(pack)
            for pack in packs
        }
        receipts = self._receipts.collect(self.engine, title, reading, tasks, is_bookkeeping=True)
        divided = [
            units[pack.start : pack.stop] if receipt.divided is None else receipt.divided
            for pack, receipt in zip(packs, receipts, strict=True)
        ]
        return self._add_up(reading, list(chain.from_iterable(divided)), receipts)

    def _add_up(self, reading: Reading, units: list[Unit], receipts: list[Scanned]) -> Pass:
        profile, placed, bad = Profile(), [], []
        for receipt in receipts:
            profile.add(receipt.profile)
        scans = [part for receipt in receipts for part in receipt.parts]
        keeps_numbers = isinstance(reading.reader, Stepped) and not reading.reader.renumbers
        name, first_row, position = None, 0, 0
        for unit, found in zip(units, scans, strict=True):
            name, first_row = unit.name, first_row if unit.name == name else 0
            if keeps_numbers:
                first_row, position = unit.first_row, unit.position
            bad += set_aside(replace(unit, first_row=first_row), found.bad)
            check_limit(bad, self.max_bad_records)
            for part in found.units:
                # An identity differs from one try to the next, and would give the build another id.
                spool = part.spool and replace(part.spool, identity=None)
                placed.append(replace(part, first_row=first_row, position=position, spool=spool))
            first_row += found.count
            position += found.count
        return Pass(
            None if reading.keeps_rows else reading.reader,
            profile,
            placed,
            position,
            in_fixed_order(bad, units[0]) if bad else [],
            [note for found in scans for note in found.notes],
            {name for receipt in receipts for name in receipt.unread},
            units,
            total_of(found.counts for found in scans),
            [header for receipt in receipts for header in receipt.headers],
        )


def seen_by(reader: Reader | None) -> object:
    """Return what may differ between tries although the units do not: a reader's columns and its files."""
    if isinstance(reader, Mapped):
        return reader.columns, seen_by(reader.reader)
    if isinstance(reader, Stepped):
        return reader.columns, seen_by(reader.reader), [step.content for step in reader.steps]
    if isinstance(reader, Packed):
        return seen_by(reader.reader)
    return reader.schema if isinstance(reader, TableReader) else None
