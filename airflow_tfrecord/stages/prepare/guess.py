"""Guessing the schema from the first rows and any earlier version, so that text can be read in one pass."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.evolution.claims import Claimant
from airflow_tfrecord.pipeline.declarations import Declarations
from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.encoding.early import EarlyEncoder
from airflow_tfrecord.pipeline.encoding.unit import UnitEncoder
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.scan import Scanner
from airflow_tfrecord.schema.earlier import EarlierSchema
from airflow_tfrecord.schema.invalid import BadRecord
from airflow_tfrecord.sources.base import Encoders, Reader, is_built_in
from airflow_tfrecord.sources.rows import Read, Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.prepare.declared import carried_kinds, declare, declared_by_user
from airflow_tfrecord.stages.prepare.listing import ListedInput
from airflow_tfrecord.stages.prepare.scan import scan_input
from airflow_tfrecord.stages.prepare.schema import infer_schema
from airflow_tfrecord.staging.prepared import Prepared


@dataclass(frozen=True)
class _FirstRows(Reader):
    inner: Reader

    _stays_in_task: ClassVar[bool] = True

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        items = takewhile(lambda item: not isinstance(item, BadRecord), self.inner.read(unit, encoders))
        return islice((item for item in items if isinstance(item, Rows) and len(item)), 1)


def with_early_encoders(listed: ListedInput, engine: Engine, divider: Divider) -> ListedInput:
    """Divide the large files, and give an encoder to each plan that then has parts of one."""
    if not any(unit.dividing_cost for unit in listed.units) or not _is_read_only_by_encode(listed):
        return listed
    scanner = Scanner(engine, listed.area, "")
    plans = [plan.with_units(partial(scanner.divided, plan.source._for_workers())) for plan in listed.plans]
    sample = dataclasses.replace(listed, plans=list(filter(None, map(_sampled, plans))))
    encoders = {}
    if sample.plans and (guess := _guessed(sample, engine, divider)):
        for source in guess.sources:
            encoder = UnitEncoder.of(listed.area, guess, source, source.splits[0], divider.exchange.budget)
            encoders[tuple(source.splits)] = EarlyEncoder.of(encoder, source)
    plans = [dataclasses.replace(plan, encode=encoders.get(plan.splits)) for plan in plans]
    return dataclasses.replace(listed, plans=plans)


def _is_read_only_by_encode(listed: ListedInput) -> bool:
    """Tell whether the spool would serve nothing else, and encode can do without the rows' numbers."""
    recipe = listed.recipe
    # The cache names its entries by the spool.
    if recipe.transform or listed.fitted or recipe.rule or recipe.checks.disjoint_splits or recipe.cache:
        return False
    declarations = Declarations.of(carried_kinds(listed) | declared_by_user(listed))
    return recipe.settings.ordering.is_by_key_alone and all(
        plan.source._may_skip_spool
        and is_built_in(plan.source)
        and plan.source._key_columns
        and not (plan.steps or declarations.objects_in(plan.source))
        for plan in listed.plans
    )


def _sampled(plan: Plan) -> Plan | None:
    """Take a part of a file. To read even the start of a whole one may mean reading all of it."""
    parts = [unit for unit in plan.listing.units if unit.stop is not None]
    listing = replace(plan.listing, units=parts[:1], reader=_FirstRows(plan.source))
    return (
        dataclasses.replace(plan, title=f"the first rows of {plan.title}", listing=listing) if parts else None
    )


def _guessed(sample: ListedInput, engine: Engine, divider: Divider) -> Prepared | None:
    recipe, baseline = sample.recipe, sample.baseline
    known = Claimant(recipe.destination, sample.area, "", baseline).known() if baseline else {}
    earlier = EarlierSchema(sample.earlier_layout, known)
    try:
        by_splits = scan_input(sample, engine, divider, None).by_splits
        declarations = declare(sample, [scan for scans in by_splits.values() for scan in scans], earlier)
        guess, _ = infer_schema(recipe, declarations, by_splits, earlier)
    except (BadInputError, InvalidSpecError):
        # All of the rows may settle what these leave open. If not, the error comes again.
        return None
    # As encode will have it, to the last default.
    return msgspec.json.decode(msgspec.json.encode(guess), type=Prepared)
