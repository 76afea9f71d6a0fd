"""The survey: one pass over all of a source, to profile it, count its rows and keep what cannot be reread."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from airflow_tfrecord import __version__
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.errors import MissingInputError
from airflow_tfrecord.schema.infer import scalar_columns
from airflow_tfrecord.schema.misfits import BadRecord
from airflow_tfrecord.schema.profile import Profile, profile_batch
from airflow_tfrecord.sources.base import Source, Unit
from airflow_tfrecord.sources.batching import encode_columns
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.mapped import Mapped
from airflow_tfrecord.sources.rows import Read, Rows
from airflow_tfrecord.sources.spool import Spooler
from airflow_tfrecord.stages.bad_records import MOST_SHOWN, SetAside, check_limit, set_aside
from airflow_tfrecord.stages.declarations import Declarations, encoders_for
from airflow_tfrecord.stages.receipts import Receipts, Task
from airflow_tfrecord.stages.screening import screen, screened_types
from airflow_tfrecord.storage.checked import fingerprint
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError


class UnitSurvey(msgspec.Struct, frozen=True):
    """The receipt for a unit: the ``units`` that now hold its rows, and its ``count`` with the bad ones."""

    profile: Profile
    units: list[Unit]
    count: int
    bad: list[BadRecord] = []
    notes: list[str] = []


@dataclass(frozen=True)
class Survey:
    """What a source holds. ``columns`` are those of its files, before any ``map_batches``."""

    profile: Profile
    units: list[Unit]
    set_aside: list[SetAside]
    notes: list[str]
    columns: list[str]


@dataclass(frozen=True)
class Surveyor:
    """
    Surveys the sources of one build.

    :param attempt: Names a series of retries. What users' code made is reused only within one, since
        nothing can tell whether it would make the same again.
    """

    engine: Engine
    staging: Location
    declarations: Declarations
    max_bad_records: int
    attempt: str

    def survey(self, title: str, source: Source, units: list[Unit]) -> Survey:
        """Survey a source and, if it has a ``map_batches``, then what that makes of it."""
        types, objects = self.declarations.types, self.declarations.objects_in(source)
        if source.batch_function is None:
            return self._pass(f"Reading {title}", source, units, types, objects, source.user_function)
        raw = self._pass(f"Reading {title}", source, units, {}, {}, None)
        as_text = {name for name, layout in self.declarations.layouts.items() if layout == "text"}
        mapped = Mapped(
            source=source, spool=self.staging / "spool", types=scalar_columns(raw.profile, as_text)
        )
        units = [replace(unit, is_mapped=True, first_row=0, position=0) for unit in raw.units]
        found = self._pass(f"Mapping {title}", mapped, units, types, objects, source.user_function)
        return Survey(found.profile, found.units, raw.set_aside + found.set_aside, raw.notes, raw.columns)

    def _pass(
        self,
        title: str,
        source: Source,
        units: list[Unit],
        types: Mapping[str, str],
        objects: Mapping[str, Any],
        function: object,
    ) -> Survey:
        spool = self.staging / "spool"
        is_skimmed = (
            source.rereadable and not objects and not (self.max_bad_records and screened_types(types))
        )
        # The types that a function sees come from all files, and so may differ from one try to the next.
        settings = (__version__, title, source.types if isinstance(source, Mapped) else None)
        attempt = self.attempt if function or objects else None

        def size_of(unit: Unit) -> int | None:
            # Nothing says how long the user's code takes.
            if attempt or unit.size is None:
                return None
            # Parsing is slower than encoding as many bytes.
            return source.skim_size(unit) if is_skimmed else unit.size * 4

        tasks = {
            fingerprint(settings, index, unit, attempt): Task(
                (unit, index == 0 or units[index - 1].name != unit.name), size_of(unit)
            )
            for index, unit in enumerate(units)
        }
        receipts = Receipts(
            self.staging / "survey",
            UnitSurvey,
            "prepare",
            lambda found: all(unit.spool.is_intact_in(spool) for unit in found.units if unit.spool),
        )
        work = partial(
            _survey_unit, source, types, objects, None if is_skimmed else spool, self.max_bad_records
        )
        return self._add_up(units, receipts.collect(self.engine, title, work, tasks, is_chore=True))

    def _add_up(self, units: list[Unit], surveys: list[UnitSurvey]) -> Survey:
        profile, placed, bad = Profile(), [], []
        name, first_row, position = None, 0, 0
        for unit, found in zip(units, surveys, strict=True):
            name, first_row = unit.name, first_row if unit.name == name else 0
            bad += set_aside(replace(unit, first_row=first_row), found.bad)
            check_limit(bad, self.max_bad_records)
            profile.add(found.profile)
            for part in found.units:
                # A stamp differs from one try to the next, and would give the build another id.
                spool = part.spool and replace(part.spool, stamp=None)
                placed.append(replace(part, first_row=first_row, position=position, spool=spool))
            first_row += found.count
            position += found.count
        notes = [note for found in surveys for note in found.notes]
        return Survey(profile, placed, bad, notes, list(profile.fields or {}))


def _survey_unit(
    source: Source,
    types: Mapping[str, str],
    objects: Mapping[str, Any],
    spool: Location | None,
    limit: int,
    task: tuple[Unit, bool],
) -> UnitSurvey:
    unit, is_first = task
    try:
        if spool is None:
            profile, count = source.skim(unit, types)
            return UnitSurvey(profile, [replace(unit, num_rows=count)], count)
        items: Iterator[Read] = _read(source, unit, objects)
        if limit and (screened := screened_types(types)):
            items = chain.from_iterable(
                screen(item, screened, limit + MOST_SHOWN) if isinstance(item, Rows) else [item]
                for item in items
            )
        found = _read_and_keep(items, unit, types, Spooler(spool, unit), limit)
    except NotFoundError as error:
        raise MissingInputError(f"{error.args[0]} was changed or removed while it was being read.") from None
    # Further into a file, a row's number is known only once the units before it are counted.
    if is_first:
        check_limit(set_aside(unit, found.bad), limit)
    return found


def _read(source: Source, unit: Unit, objects: Mapping[str, Any]) -> Iterator[Read]:
    encoders = encoders_for(objects, unit)
    for item in source.read(unit, encoders):
        if isinstance(item, Rows) and not source.yields_objects:
            check_distinct(item.batch.schema.names, unit)
            yield from encode_columns(item, encoders)
        else:
            yield item


def _read_and_keep(
    items: Iterator[Read], unit: Unit, types: Mapping[str, str], spooler: Spooler, limit: int
) -> UnitSurvey:
    profile, count = Profile(), 0
    bad: list[BadRecord] = []
    notes: list[str] = []
    for item in items:
        if isinstance(item, str):
            notes.append(item)
        elif isinstance(item, BadRecord):
            bad.append(item)
            count = max(count, item.row + 1)
        elif len(item) and len(bad) <= limit:
            profile.add(profile_batch(item.batch, unit.path, types))
            spooler.add(item)
            count = max(count, int(item.numbers[-1]) + 1)
            report(Advanced(len(item)))
        if len(bad) > limit + (MOST_SHOWN if isinstance(item, BadRecord) else 0):
            break
    return UnitSurvey(profile, spooler.finish(), count, bad, notes)
