"""Running the plans of all splits, and refusing what is then known to fail."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.pickling import own_code
from airflow_tfrecord.errors import BadInputError, EmptySplitError, InvalidSpecError
from airflow_tfrecord.pipeline.context import PlanContext
from airflow_tfrecord.pipeline.declarations import Declarations, features_identity
from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.execute import run_plan
from airflow_tfrecord.pipeline.features import input_classes, merge_features
from airflow_tfrecord.pipeline.scan import Scanner
from airflow_tfrecord.pipeline.scan_cache import ScanCache
from airflow_tfrecord.pipeline.scanned import ScannedSource, count_notes
from airflow_tfrecord.pipeline.step_types import StepTypes
from airflow_tfrecord.pipeline.tally import Tally
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.invalid import quote
from airflow_tfrecord.shuffle.shards import check_shardable
from airflow_tfrecord.sources.rows import UNSTORED
from airflow_tfrecord.spec.dataset import UNORDERED_FIRST
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.stages.prepare.declared import carried_kinds, declared_by_user
from airflow_tfrecord.stages.prepare.listing import ListedInput
from airflow_tfrecord.staging.settings import Settings
from airflow_tfrecord.storage.checked import content_hash


class ScannedInput(NamedTuple):
    """What the sources of each of some splits hold, and whether they would give the same again."""

    by_splits: dict[tuple[str, ...], list[ScannedSource]]
    is_repeatable: bool
    read_as: dict[str, str]
    tally: Tally


def scan_input(listed: ListedInput, engine: Engine, divider: Divider, attempt: str | None) -> ScannedInput:
    """Read all of the input once."""
    settings = listed.recipe.settings
    code = [(list(map(_code_of, p.source._functions)), encoded(p.source, secrets=True)) for p in listed.plans]
    scanner = Scanner(
        engine, listed.area, content_hash(attempt or secrets.token_hex(), code), _cache_of(listed)
    )
    inputs = [columns for plan in listed.plans for columns in plan.output_columns]
    declared = carried_kinds(listed) | declared_by_user(listed)
    takes_whole = settings.record_format.takes_whole
    declarations = Declarations.of(merge_features(inputs, declared), takes_payloads=takes_whole)
    may_differ = inputs[1:] or any(each.tables for plan in listed.plans for each in plan.walk())
    labels = list(input_classes(inputs, declared)) if may_differ else []
    step_types = StepTypes(listed.earlier_record.read_as)
    splits = sorted({split for plan in listed.plans for split in plan.splits})
    stores_all = not (listed.recipe.transform or listed.fitted or settings.record_format.payload_column)
    context = PlanContext(scanner, divider, declarations, labels, step_types, splits, stores_all, Tally())
    by_splits = {}
    for plan in listed.plans:
        by_splits[plan.splits] = scans = run_plan(context, plan)
        _check_rows(settings, plan.splits, scans, context.tally)
        for name in divider.columns if listed.plans[1:] else ():
            _check_comparable(plan.title, [scan.origin[0] if scan.origin else scan for scan in scans], name)
    return ScannedInput(by_splits, not scanner.unrepeatable, step_types.read_as, context.tally)


def _cache_of(listed: ListedInput) -> ScanCache | None:
    recipe = listed.recipe
    if recipe.cache is None:
        return None
    settings = [
        replace(recipe.settings, version="", description=""),
        [recipe.rule, recipe.checks.disjoint_splits, listed.private],
        features_identity(recipe.spec.features),
    ]
    return ScanCache.of(recipe.cache, recipe.destination, listed.area, listed.plans, settings)


def _check_rows(
    settings: Settings, splits: tuple[str, ...], scans: list[ScannedSource], tally: Tally
) -> None:
    units = [unit for scan in scans for unit in scan.found.units]
    for first in (record for scan in scans for record in scan.found.set_aside if not units):
        raise BadInputError(
            f'Every row of "{splits[0]}" is a bad record, such as {first.full_place}: {first.reason}.'
        )
    if not units and any(scan.found.count for scan in scans if scan.steps):
        raise EmptySplitError(
            " ".join(
                [f'The steps leave no row for the split "{splits[0]}".', *tally.notes, *count_notes(scans)]
            )
        )
    check_shardable(
        splits[0], sum(unit.num_rows for unit in units), None if splits[1:] else settings.num_shards
    )
    what = "The input" if splits[1:] or settings.ratios else f'The input of "{splits[0]}"'
    for scan in (scan for scan in scans if scan.found.units):
        if scan.found.units[0].is_unordered and settings.ordering.repeats == "first":
            raise InvalidSpecError(UNORDERED_FIRST)
        for name in getattr(scan.source, "columns", None) or ():
            if name not in scan.input_names:
                raise no_such_column(name, scan.input_names, "columns", what)
        scan.check_key(what)


def _check_comparable(split: str, scans: list[ScannedSource], name: str) -> None:
    """A split that has no value to compare would pass the check disjoint_splits, whatever it leaks."""
    fields = [item for scan in scans for item in (scan.found.profile.fields or {}).items()]
    present = [own.removesuffix(UNSTORED) for own, column in fields if column.proven or column.single]
    if name not in present:
        raise BadInputError(
            f'The input of "{split}" has no value in a column "{name}", so the check disjoint_splits has '
            f"nothing to compare. It has values in {quote(present)}."
        )


def _code_of(function: Callable[..., object]) -> list[bytes]:
    """Return the files behind a function, so that a retry after a fix does not keep the old rows."""
    files = own_code(function)
    # A script or an installed package, if it defines the function itself.
    with suppress(AttributeError, OSError):
        files.append(Path(getattr(function, "func", function).__code__.co_filename).read_bytes())
    return files
