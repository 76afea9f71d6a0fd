"""The scan: one pass over all of a source, to profile it, count its rows and keep what cannot be reread."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.inference.infer import scalar_columns
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.sources.base import Source, Unit
from airflow_tfrecord.sources.beam import Beam, Collected
from airflow_tfrecord.sources.mapped import Mapped
from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.stages.prepare.declarations import Declarations
from airflow_tfrecord.stages.prepare.scan_unit import Reading, Scanned
from airflow_tfrecord.staging.bad_records import SetAside, check_limit, in_fixed_order, set_aside
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.receipts import Receipts, Task
from airflow_tfrecord.storage.checked import fingerprint, read_sealed

# Opening a file and profiling its columns takes about as long as encoding this much.
_OPENING_BYTES = 8 << 10


@dataclass(frozen=True)
class Scan:
    """What a source holds. ``columns`` are those of its files, before any ``map_batches``."""

    profile: Profile
    units: list[Unit]
    set_aside: list[SetAside]
    notes: list[str]
    columns: list[str]


@dataclass(frozen=True)
class Scanner:
    """
    Scans the sources of one build.

    :param attempt: Names a series of retries. What users' code made is reused only within one, since
        nothing can tell whether it would make the same again.
    """

    engine: Engine
    area: Area
    declarations: Declarations
    max_bad_records: int
    attempt: str

    def scan(self, title: str, source: Source, units: list[Unit]) -> Scan:
        """Scan a source and, if it has a ``map_batches``, then what that makes of it."""
        types, objects = self.declarations.types, self.declarations.objects_in(source)
        if isinstance(source, Collected):
            return self._add_up(
                units, [self._collect(title, source, self._reading(Collected(), types, objects))]
            )
        if source.batch_function is None:
            return self._pass(
                f"Reading {title}", self._reading(source, types, objects), units, source.user_function
            )
        raw = self._pass(f"Reading {title}", self._reading(source, {}, {}), units, None)
        as_text = {name for name, layout in self.declarations.layouts.items() if layout == "text"}
        mapped = Mapped(source=source, spool=self.area.spool, types=scalar_columns(raw.profile, as_text))
        units = [replace(unit, is_mapped=True, first_row=0, position=0) for unit in raw.units]
        found = self._pass(
            f"Mapping {title}", self._reading(mapped, types, objects), units, source.user_function
        )
        return Scan(found.profile, found.units, raw.set_aside + found.set_aside, raw.notes, raw.columns)

    def _reading(self, source: Source, types: Mapping[str, str], objects: Mapping[str, Any]) -> Reading:
        return Reading(source, types, objects, self.area.spool, self.max_bad_records)

    @property
    def _receipts(self) -> Receipts[Scanned]:
        def are_intact(found: Scanned) -> bool:
            files = [unit.spool for part in found.parts for unit in part.units if unit.spool]
            return all(file.is_intact_in(self.area.spool) for file in files)

        return Receipts(self.area.scan, Scanned, "prepare", are_intact)

    def _collect(self, title: str, source: Collected, reading: Reading) -> Scanned:
        receipts = self._receipts
        if not isinstance(source, Beam):
            if (found := read_sealed(self.area.collected(title), Scanned)) is None:
                raise InvalidSpecError(
                    f'Nothing was written for "{title}". Finalize only after its pipeline has run to its end.'
                )
            return found
        from airflow_tfrecord.stages.prepare.collecting import collect_source

        name = fingerprint(__version__, title, self.attempt)
        if receipts.read_valid(name) is None:
            expand = partial(collect_source, source=source, reading=reading, receipt=receipts.location(name))
            self.engine.run_pipeline(f"Reading {title}", expand, name)
        return receipts.required(name, receipts.read(name))

    def _pass(self, title: str, reading: Reading, units: list[Unit], function: object) -> Scan:
        source = reading.source
        # The types that a function sees come from all files, and so may differ from one try to the next.
        settings = (__version__, title, source.types if isinstance(source, Mapped) else None)
        attempt = self.attempt if function or reading.objects else None

        def task(pack: range) -> Task:
            own = [(units[index], index == 0 or units[index - 1].name != units[index].name) for index in pack]
            # Nothing says how long the user's code takes.
            if attempt or own[0][0].size is None:
                return Task(own, None)
            # Parsing is slower than encoding as many bytes.
            sizes = (
                source.scan_cost(unit) if reading.scans_metadata else (unit.size or 0) * 4 for unit, _ in own
            )
            return Task(own, sum(sizes) + len(own) * _OPENING_BYTES)

        tasks = {
            fingerprint(settings, pack.start, units[pack.start : pack.stop], attempt): task(pack)
            for pack in packs_of([unit.size for unit in units])
        }
        return self._add_up(
            units, self._receipts.collect(self.engine, title, reading, tasks, is_bookkeeping=True)
        )

    def _add_up(self, units: list[Unit], receipts: list[Scanned]) -> Scan:
        profile, placed, bad = Profile(), [], []
        for receipt in receipts:
            profile.add(receipt.profile)
        scans = [part for receipt in receipts for part in receipt.parts]
        name, first_row, position = None, 0, 0
        for unit, found in zip(units, scans, strict=True):
            name, first_row = unit.name, first_row if unit.name == name else 0
            bad += in_fixed_order(set_aside(replace(unit, first_row=first_row), found.bad), unit)
            check_limit(bad, self.max_bad_records)
            for part in found.units:
                # An identity differs from one try to the next, and would give the build another id.
                spool = part.spool and replace(part.spool, identity=None)
                placed.append(replace(part, first_row=first_row, position=position, spool=spool))
            first_row += found.count
            position += found.count
        notes = [note for found in scans for note in found.notes]
        return Scan(profile, placed, bad, notes, list(profile.fields or {}))
