"""Prepare: pin the input, infer one schema for all splits, divide the rows, and name the build."""

from msgspec.structs import replace

from airflow_tfrecord.catalog.manifest import DROPPED
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.pipeline.choosing.dropped import write_dropped
from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.exchange import Exchange
from airflow_tfrecord.schema.privacy import hiding
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.stages.prepare.carrying import settle_schema
from airflow_tfrecord.stages.prepare.dataset_info import with_dataset_info
from airflow_tfrecord.stages.prepare.guess import with_early_encoders
from airflow_tfrecord.stages.prepare.listing import ListedInput, hash_local_files, list_input, recognize
from airflow_tfrecord.stages.prepare.private import with_private_outputs
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.stages.prepare.scan import scan_input
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.prepared import Prepared, save
from airflow_tfrecord.staging.rejection import reject
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.fingerprint import fingerprint, release


def prepare_dataset(spec: DatasetSpec, engine: Engine, *, run: str = "", attempt: str | None = None) -> Build:
    """
    Prepare a build whose later stages may run on other machines.

    :param run: Names the DAG run, which gets a staging area of its own.
    :param attempt: Names a series of retries, within which what users' code yielded is kept.
    """
    recipe = Recipe.of_dataset(spec)
    listed = list_input(recipe, recipe.area(run))
    return recognize(listed) or prepare(hash_local_files(listed, engine), engine, attempt)


def prepare(listed: ListedInput, engine: Engine, attempt: str | None = None) -> Build:
    """Read all of the input once, and store what the later stages need to know of it."""
    with listed.area.giving_up_on_failure(), hiding(listed.private):
        return _prepare(listed, engine, attempt)


def _prepare(listed: ListedInput, engine: Engine, attempt: str | None) -> Build:
    recipe, memory = listed.recipe, listed.recipe.spec.worker_memory
    engine.work_in(listed.worker_context)
    divider = Divider(
        Exchange(engine, listed.area, Budget.of(memory)), recipe.settings, recipe.rule, recipe.checks
    )
    scanned = scan_input(with_early_encoders(listed, engine, divider), engine, divider, attempt)

    prepared, fitted = settle_schema(listed, scanned, engine)
    inputs = [scan for scans in scanned.by_splits.values() for scan in scans]
    prepared = with_private_outputs(prepared, getattr(recipe.spec, "private", ()), inputs)
    prepared = with_dataset_info(prepared, listed.dataset_info)
    dropped = None if recipe.settings.export else write_dropped(divider.exchange, scanned.tally.dropped)
    notes = [*scanned.tally.notes, *[f"{DROPPED} lists the dropped copies and quotes."] * bool(dropped)]
    prepared = replace(prepared, notes=[*notes, *prepared.notes], dropped=dropped, release=release())
    prepared = divider.divide(prepared)
    everything = [prepared]
    for splits, scans in scanned.by_splits.items():
        regrouped = list({id(scan.origin[1]): scan.origin[1] for scan in scans if scan.origin}.values())
        rest = replace(
            prepared, sources=[source for source in prepared.sources if source.splits == list(splits)]
        )
        divider.check_keys_across([*regrouped, rest])
        everything += regrouped
    if leak := divider.find_leak(everything):
        reject(recipe.destination, [leak])

    build = listed.build(fingerprint(_on_any_machine(prepared), memory), _metadata_id(prepared))
    save(build.files.prepared, replace(prepared, request=listed.request if scanned.is_repeatable else None))
    recipe.check_replaceable(build.metadata)
    return replace(build, fitted=StagedTransform.store(build.files, fitted).content) if fitted else build


def _on_any_machine(prepared: Prepared) -> Prepared:
    sources = [
        replace(
            source,
            files=list(map(on_any_machine, source.files)),
            units=list(map(on_any_machine, source.units)),
            tables=[replace(each, files=list(map(on_any_machine, each.files))) for each in source.tables],
        )
        for source in prepared.sources
    ]
    return replace(prepared, sources=sources)


def _metadata_id(prepared: Prepared) -> str:
    settings = prepared.settings
    shown = (
        settings.name,
        settings.config,
        settings.version,
        settings.description,
        settings.filepath_template,
    )
    # Manifests hold this name, so a setting counts only where it differs from its default.
    extra = [(settings.file_format, settings.index)] * (settings.file_format != "tfrecord" or settings.index)
    more = filter(None, [prepared.dataset_info])
    return content_hash(shown, settings.shuffle, prepared.splits, prepared.feature_files, *extra, *more)
