"""Guessing the schema from the first rows and any earlier version, so that text can be read in one pass."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.evolution.claims import Claimant
from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.encoding.early import EarlyEncoder
from airflow_tfrecord.pipeline.encoding.unit import UnitEncoder
from airflow_tfrecord.pipeline.plan import Plan, is_built_in
from airflow_tfrecord.schema.earlier import EarlierSchema
from airflow_tfrecord.sources.base import Encoders, Reader
from airflow_tfrecord.sources.rows import Read, Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.prepare.declared import declare
from airflow_tfrecord.stages.prepare.listing import ListedInput
from airflow_tfrecord.stages.prepare.scan import scan_input
from airflow_tfrecord.stages.prepare.schema import infer_schema
from airflow_tfrecord.staging.prepared import Prepared


@dataclass(frozen=True)
class _FirstRows(Reader):
    inner: Reader

    _stays_in_task: ClassVar[bool] = True

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        return islice(
            (item for item in self.inner.read(unit, encoders) if isinstance(item, Rows) and len(item)), 1
        )


def with_early_encoders(listed: ListedInput, engine: Engine, divider: Divider) -> ListedInput:
    """Give an encoder to each plan whose rows nothing but encode would read from the spool."""
    recipe, baseline = listed.recipe, listed.baseline
    reads_again = recipe.transform or listed.fitted or recipe.rule or recipe.checks.disjoint_splits
    # The cache names its entries by the spool.
    if reads_again or recipe.cache or not recipe.settings.shuffle:
        return listed
    if not all(map(_is_plain, listed.plans)) or not any(unit.dividing_cost for unit in listed.units):
        return listed
    sample = dataclasses.replace(listed, plans=list(map(_sampled, listed.plans)))
    known = Claimant(recipe.destination, listed.area, "", baseline).known() if baseline else {}
    earlier = EarlierSchema(listed.earlier_layout, known)
    try:
        by_splits = scan_input(sample, engine, divider, None).by_splits
        declarations = declare(sample, [scan for scans in by_splits.values() for scan in scans], earlier)
        guess, _ = infer_schema(recipe, declarations, by_splits, earlier)
    except (BadInputError, InvalidSpecError):
        # All of the rows may settle what these leave open. If not, the error comes again.
        return listed
    # As encode will have it, to the last default.
    guess = msgspec.json.decode(msgspec.json.encode(guess), type=Prepared)
    encoders = (
        EarlyEncoder.of(UnitEncoder.of(listed.area, guess, own, own.splits[0], divider.exchange.budget), own)
        for own in guess.sources
    )
    plans = [dataclasses.replace(plan, encode=e) for plan, e in zip(listed.plans, encoders, strict=True)]
    return dataclasses.replace(listed, plans=plans)


def _is_plain(plan: Plan) -> bool:
    source = plan.source
    has_keys = bool(source._key_columns and plan.listing.units)
    return source._may_skip_spool and is_built_in(source) and has_keys and not plan.steps


def _sampled(plan: Plan) -> Plan:
    first = replace(plan.listing.units[0], dividing_cost=0)
    listing = replace(plan.listing, units=[first], reader=_FirstRows(plan.source))
    return dataclasses.replace(plan, title=f"the first rows of {plan.title}", listing=listing)
