"""Taking a sample through the stages of a build, in this process and in a folder that is then deleted."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.catalog.columns import in_batches
from airflow_tfrecord.catalog.tables import as_batch
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import is_complete, neighbour_of
from airflow_tfrecord.engine.engine import Engine, Job
from airflow_tfrecord.errors import BadInputError, DatasetError, EmptySplitError, InvalidSpecError
from airflow_tfrecord.evolution.changes import schema_notes
from airflow_tfrecord.previewing.result import Preview, SplitPreview
from airflow_tfrecord.previewing.sampling import sampled, scale_of, spread, starts_within_a_file
from airflow_tfrecord.records.tfrecord import read_records
from airflow_tfrecord.schema.findings import notes_on, total_of
from airflow_tfrecord.schema.layout import describe
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.doubts import doubt_in
from airflow_tfrecord.stages.order import Stages
from airflow_tfrecord.stages.prepare import prepare
from airflow_tfrecord.stages.prepare.listing import ListedInput, list_input
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.prepared import Prepared, load_prepared
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.splits import load_runs, load_shards
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.scratch import scratch_folder


def preview(spec: DatasetSpec, rows: int = 1000) -> Preview:
    """
    Run a spec on a sample of its input, and store nothing. Doubts are listed, and other errors are raised.

    :param rows: About how many rows to read of each source, from all over it.
    """
    if type(rows) is not int or rows < 1:
        raise InvalidSpecError(f"rows must be a whole number from 1 on, not {rows!r}.")
    doubts: dict[str, str] = {}
    while True:
        try:
            with scratch_folder() as folder:
                result = _run(spec, rows, list(doubts), Location.parse(folder))
        except BadInputError as error:
            if (name := doubt_in(str(error))) is None or name in doubts:
                raise
            doubts[name] = str(error)
        else:
            return dataclasses.replace(result, doubts=list(doubts.values()))


class _InThisProcess(Engine):
    """A sample is done before workers would have started."""

    def warm_up(self, *, has_own_code: bool) -> None:
        """There are no workers."""

    def run(self, job: Job) -> None:
        for item in job.items:
            job.work(item)


def _run(spec: DatasetSpec, rows: int, doubts: Sequence[str], folder: Location) -> Preview:
    own = dataclasses.replace(
        spec, accept=[*spec.accept, *doubts], overwrite=True, cache_dir=None, checks=Checks()
    )
    recipe = Recipe.of_dataset(own)
    listed, real = list_input(recipe, Area(folder / "area")), recipe.destination
    settings = replace(
        listed.recipe.settings, num_shards=1, file_format="tfrecord", index=False, statistics=False
    )
    recipe = dataclasses.replace(recipe, destination=folder / real.parent.name / real.name, settings=settings)
    plans = [sampled(plan, rows) for plan in listed.plans]
    try:
        return _preview(dataclasses.replace(listed, recipe=recipe, plans=plans, request=None), real, rows)
    except EmptySplitError as error:
        raise EmptySplitError(f"{error} That is so in a sample of {rows:,} rows. Try a larger one.") from None
    except BadInputError as error:
        if doubt_in(str(error)) or not any(map(starts_within_a_file, plans)):
            raise
        raise BadInputError(f"{error} Rows are counted within the parts that were sampled.") from None


def _preview(listed: ListedInput, real: Location, rows: int) -> Preview:
    engine = _InThisProcess()
    build = prepare(listed, engine)
    prepared = load_prepared(build)
    if listed.recipe.transform:
        [build] = Stages(engine, prepared.splits, listed.recipe.transform).run(build, last="analyze")
    records = {name: _records(build, name, engine) for name in prepared.splits}
    scales = {name: scale_of(plan) for plan in listed.plans for name in plan.splits}
    weights = {name: len(own) * (scales[name] or 1) for name, own in records.items()}
    is_comparable = len(listed.plans) == 1 or None not in scales.values()
    splits = {
        name: SplitPreview(
            len(own),
            weights[name] / sum(weights.values()) if is_comparable and any(weights.values()) else None,
            *(None if scale is None else round(n * scale) for n in (len(own), sum(map(len, own)))),
        )
        for name, own in records.items()
        for scale in [scales[name]]
    }
    layout, shown = prepared.stored_layout, spread([each for own in records.values() for each in own], rows)
    staged = [load_runs(build, name) for name, own in records.items() if own]
    set_aside = len({*prepared.set_aside, *(record for runs in staged for record in runs.set_aside)})
    notes = [*prepared.notes, *notes_on(total_of(runs.findings for runs in staged))]
    notes += [f"Bad records in the sample, which would be set aside: {set_aside:,}."] * bool(set_aside)
    notes += [f"{real} is already published."] * is_complete(real)
    return Preview(
        features={name: describe(node) for name, node in layout.fields.items()},
        splits=splits,
        table=pa.Table.from_batches(
            [as_batch(layout, some) for some in in_batches(shown)], as_batch(layout, []).schema
        ),
        notes=notes,
        changes=_changes(prepared, real),
        doubts=[],
        private=prepared.settings.private,
    )


def _records(build: Build, split: str, engine: Engine) -> list[bytes]:
    try:
        [done] = Stages(engine, [split]).run(build, first="encode")
    except EmptySplitError:
        return []
    [shard] = load_shards(done)
    with open((build.split(split).shards / shard.file.name).url, "rb") as file:
        return list(read_records(file))


def _changes(prepared: Prepared, version_dir: Location) -> list[str]:
    own = prepared.schema.changes if prepared.schema else []
    if (folder := neighbour_of(version_dir)) is None:
        return own
    try:
        return [*own, *schema_notes(Version.open(folder).layout, prepared.stored_layout, folder.name)]
    except DatasetError as error:
        return [*own, f"It cannot be compared with {folder.name}. {error}"]
