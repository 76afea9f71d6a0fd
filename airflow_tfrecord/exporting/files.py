"""Export: the stages of a build, from prepare to finalize, and then plain files in place of a version."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec

from airflow_tfrecord.catalog.manifest import MARKER, read_manifest
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import EmptySplitError, VersionExistsError
from airflow_tfrecord.exporting.commit import check_not_its_own_input, commit_export
from airflow_tfrecord.pipeline.declarations import fill_as_text
from airflow_tfrecord.spec.dataset import DEFAULT_FILEPATH_TEMPLATE
from airflow_tfrecord.spec.export import SPLIT, ExportSpec
from airflow_tfrecord.stages.build import prepare_here, restarting
from airflow_tfrecord.stages.order import Stages
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.staging.names import Area, Staging
from airflow_tfrecord.staging.results import FinalizedSplit, SplitInfo
from airflow_tfrecord.staging.settings import PlainFiles, Settings
from airflow_tfrecord.storage.location import Location

P = ParamSpec("P")


@dataclass(frozen=True, kw_only=True)
class ExportInfo(SplitInfo):
    """
    The ``SplitInfo`` of an export.

    :param path: Its folder.
    :param files: The path of each shard, in order.
    :param changed: False if it was already there with this content.
    :param bad_records: How many rows were set aside.
    :param notes: Each way in which it differs from the input.
    """

    path: str
    files: list[str]
    changed: bool
    bad_records: int
    notes: list[str]


def _with_arguments_of(
    spec: Callable[P, ExportSpec],
) -> Callable[[Callable[..., ExportInfo]], Callable[P, ExportInfo]]:
    """Let type checkers and editors see the arguments of a function that hands them all on."""
    return lambda function: function


@_with_arguments_of(ExportSpec)
def export(**settings: Any) -> ExportInfo:
    """
    Write a source as plain TFRecord files. After an interruption, the same call keeps the finished work.

    :param source: Any source. A ``Generator`` may also yield protos, lists of Examples or bytes.
    :param output: The folder, on disk or in a bucket. It holds one export.
    :param prefix: How each name starts. By default ``part``.
    :param shard_name_template: What follows, with each run of S as the index and of N as the count.
    :param suffix: What follows that, before the compression's extension. By default ``.tfrecords``.
    :param shard_name: In place of prefix and template, a function from the index and the count to a name.
    :param num_shards: How many files to write, or 0 to leave that to TFDS's rule.
    :param compression: ``none``, ``gzip``, ``zlib``, ``bzip2`` or ``zstd``.
    :param shuffle: Order the records by a hash of their keys, instead of as in the input.
    :param index: Write each shard's index beside it.
    :param feature_lists: Write SequenceExamples, with these columns as their feature lists.
    :param payload_column: Write the bytes in this column as the records, instead of Examples.
    :param temp_directory: Where to keep the work in progress. By default, within ``output``.

    ``features``, ``fill``, ``max_bad_records``, ``accept``, ``overwrite``, ``conn_id``, ``workers``,
    ``worker_memory``, ``runner`` and ``beam_options`` are as in ``DatasetSpec``.
    """
    spec = ExportSpec(**settings)
    return export_on(Engine.of(spec), spec)


def export_on(engine: Engine, spec: ExportSpec, area: Area | None = None) -> ExportInfo:
    """Export on this engine, in the spec's own staging area unless one is given."""
    area = area or export_area(spec, "")
    with engine:
        return restarting(lambda: run_export(spec, engine, area)[0], area, spec)


def export_area(spec: ExportSpec, run: str) -> Area:
    """Return where an export's work is kept."""
    recipe = recipe_of(spec)
    parent = recipe.destination.beside(spec.temp_directory) if spec.temp_directory else recipe.destination
    return recipe.area(run, Staging.of_export(parent))


def recipe_of(spec: ExportSpec) -> Recipe:
    """Say what the stages are to make."""
    settings = Settings(
        # A marker of format 1 has every setting of a version, so those that do not apply get fixed values.
        name=SPLIT,
        config=None,
        version="1.0.0",
        description="",
        ratios={},
        shard_size=None,
        filepath_template=DEFAULT_FILEPATH_TEMPLATE,
        on_duplicate="error",
        num_shards=spec.num_shards or None,
        shuffle=spec.shuffle,
        max_bad_records=spec.max_bad_records,
        fill=fill_as_text(spec.fill),
        index=spec.index,
        accept=sorted(spec.accept),
        export=PlainFiles(spec.codec, sorted(spec.feature_lists), spec.payload_column, spec.names.pattern),
    )
    return Recipe(spec=spec, destination=Location.parse(spec.output, spec.conn_id), settings=settings)


def run_export(
    spec: ExportSpec, engine: Engine, area: Area, attempt: str | None = None
) -> tuple[ExportInfo, FinalizedSplit]:
    """Run every stage. Each keeps what an earlier try has finished."""
    recipe = recipe_of(spec)
    output = recipe.destination
    if not recipe.overwrite and (output / MARKER).stat() and read_manifest(output, MARKER) is None:
        raise VersionExistsError(
            f"{output} holds the output of another program. Set overwrite to replace it."
        )
    try:
        build = prepare_here(recipe, engine, area, attempt)
    except EmptySplitError:
        raise EmptySplitError(f"There is nothing to export to {output}: the input has no rows.") from None
    check_not_its_own_input(build)
    [split] = Stages(engine, [SPLIT], shard_names=spec.names.of).run(build)
    changed, manifest = commit_export(split, spec.names.could_name)
    area.clear()
    Staging.of_export(output).root.delete_if_empty()
    info = ExportInfo(
        **vars(split.info),
        path=output.url,
        files=[(output / shard.name).url for shard in manifest.splits[SPLIT].shards],
        changed=changed,
        bad_records=manifest.bad_records,
        notes=manifest.notes,
    )
    return info, split
