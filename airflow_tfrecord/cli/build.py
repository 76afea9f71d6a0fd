"""The ``build`` command."""

import dataclasses
import os
import sys
from typing import Any

import click
from click.core import ParameterSource

from airflow_tfrecord.cli.options import (
    early_engine,
    import_less_if_plain,
    pairs_option,
    reading_options,
    running_options,
    source_at,
)
from airflow_tfrecord.cli.terminal import printable
from airflow_tfrecord.sources.output import output_of
from airflow_tfrecord.sources.tfds.splits import chosen_splits
from airflow_tfrecord.spec.dataset import (
    DEFAULT_FILEPATH_TEMPLATE,
    FILE_FORMATS,
    DatasetSpec,
    only_for_export,
)
from airflow_tfrecord.spec.runner import Runner
from airflow_tfrecord.splitting.rules import ByGroup, Stratified
from airflow_tfrecord.steps.where import Where

_WITH_SPEC = (
    "version",
    "data_dir",
    "cache_dir",
    "overwrite",
    "accept",
    "schema_from",
    "workers",
    "worker_memory",
    "runner",
    "beam_options",
)


def _function(context: click.Context, option: click.Parameter, name: str | None) -> Any:
    if name is None:
        return None
    from airflow_tfrecord.yaml_spec import imported

    # As with "python -m", a module may lie in the current folder.
    sys.path.append(os.getcwd())
    return imported(name)


def _rule(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    if value is None:
        return None
    kind, _, column = value.partition(":")
    if not column or kind.lower() not in ("group", "stratified"):
        raise click.BadParameter(
            "Give group:COLUMN or stratified:COLUMN. A YAML spec can have the other rules."
        )
    return ByGroup(column.split(",")) if kind.lower() == "group" else Stratified(column)


@click.command()
@click.argument("name", required=False)
@click.option("--spec", "spec_file", metavar="FILE.yaml", help="Take the settings from a file instead.")
@click.option("--version", metavar="X.Y.Z", help="The version to build.")
@click.option("--data-dir", metavar="DIR", help="A folder, or a gs:// or s3:// URL.")
@pairs_option("--split", "splits", "NAME=PATH", "A split and its file, folder or glob. Repeat for each.")
@click.option("--input", "path", metavar="PATH", help="One file, folder or glob to divide by --ratio.")
@click.option("--builder", metavar="MODULE:CLASS", help="Take all splits from a TFDS builder instead.")
@pairs_option("--ratio", "ratios", "NAME=WEIGHT", "A split and its share of --input. Repeat for each.")
@click.option(
    "--split-by",
    metavar="group:COLUMN|stratified:COLUMN",
    callback=_rule,
    help="Keep each group of --input in one split, or divide each class by the ratios.",
)
@reading_options
@click.option(
    "--transform", metavar="MODULE:FUNCTION", callback=_function, help="Preprocess with this function."
)
@click.option(
    "--analyze-split",
    "analyze_splits",
    metavar="NAME",
    multiple=True,
    default=["train"],
    help="A split that it analyzes. By default train.",
)
@click.option(
    "--transform-from", metavar="VERSION_DIR|previous", help="Apply that version's fitted transform."
)
@click.option(
    "--schema-from",
    metavar="VERSION_DIR|previous|none",
    default="previous",
    help="Take the types and class ids of that version. By default previous, and none starts afresh.",
)
@click.option("--config", help="The name of the TFDS builder config.")
@click.option("--description", default="", help="Stored in dataset_info.json.")
@click.option("--num-shards", type=int, metavar="N", help="Shards in each split.")
@click.option("--shard-size", type=int, metavar="BYTES", help="The size to aim at for each shard.")
@click.option("--filepath-template", default=DEFAULT_FILEPATH_TEMPLATE, help="The names of the shards.")
@click.option(
    "--file-format", type=click.Choice(FILE_FORMATS), default="tfrecord", help="How shards are stored."
)
@click.option("--index", is_flag=True, help="Write each TFRecord shard's index beside it.")
@click.option("--shuffle/--no-shuffle", default=True, help="Store by hash of the key, or in order.")
@click.option(
    "--on-duplicate", type=click.Choice(["error", "first"]), default="error", help="For a repeated key."
)
@click.option("--statistics/--no-statistics", default=True, help="Store the statistics of each feature.")
@click.option(
    "--private", metavar="COLUMN", multiple=True, help="Keep its values out of all but the examples."
)
@click.option("--decode-images", is_flag=True, help="Check every image by decoding it in full.")
@click.option("--overwrite", is_flag=True, help="Replace the version if it has other content.")
@click.option("--cache-dir", metavar="DIR", help="Keep encoded input here, for later versions.")
@click.option("--dry-run", is_flag=True, help="Show what a sample of the input gives, and store nothing.")
@click.option("--compression", hidden=True)
@running_options
def build(*, spec_file: str | None, compression: str | None, dry_run: bool, **given: Any) -> None:
    """Build and publish a version of the dataset NAME. The last line printed is its folder."""
    if compression:
        raise only_for_export("compression")
    if not spec_file:
        import_less_if_plain(given)
    if spec_file:
        spec = _spec_from_file(spec_file, given)
    else:
        builder = given.pop("builder")
        spec = _spec_from_builder(builder, **given) if builder else _spec_from_flags(**given)

    if dry_run:
        from airflow_tfrecord.previewing.running import preview

        click.echo(printable(str(preview(spec))))
        return
    with early_engine(spec) as engine:
        from airflow_tfrecord.stages.build import build_on
        from airflow_tfrecord.stages.publish.summary import summary_lines

        click.echo(printable("\n".join(summary_lines(build_on(engine, spec)))))


def _spec_from_file(path: str, given: dict[str, Any]) -> DatasetSpec:
    from airflow_tfrecord.yaml_spec import load_spec

    context = click.get_current_context()
    typed = {name for name in given if context.get_parameter_source(name) is ParameterSource.COMMANDLINE}
    if not typed <= set(_WITH_SPEC):
        flags = [f"--{name.replace('_', '-')}".replace("options", "option") for name in _WITH_SPEC]
        raise click.UsageError(f"With --spec, give only {', '.join(flags[:-1])} or {flags[-1]}.")
    spec, changes = load_spec(path), {name: given[name] for name in typed}
    changes["accept"] = [*spec.accept, *given["accept"]]
    if typed & {"runner", "beam_options"}:
        runner = Runner.of(given["runner"], given["beam_options"]).over(spec._runner)
        changes |= {"runner": runner.name, "beam_options": runner.options}
    return dataclasses.replace(spec, **changes)


def _spec_from_flags(
    *,
    splits: dict[str, str],
    path: str | None,
    ratios: dict[str, str],
    key: str | None,
    format_name: str | None,
    options: dict[str, str],
    where: tuple[str, ...],
    **settings: Any,
) -> DatasetSpec:
    from airflow_tfrecord import sources

    if None in (settings["name"], settings["version"], settings["data_dir"]):
        raise click.UsageError("Give NAME, --version and --data-dir, or else --spec.")
    if bool(splits) == bool(path) or bool(path) != bool(ratios):
        raise click.UsageError("Give either --split NAME=PATH for each split, or --input PATH with --ratio.")
    weights = {name: click.FLOAT(weight) for name, weight in ratios.items()}
    # Check all that can be checked before any input is looked for.
    unread = DatasetSpec(source=sources.CSV("."), ratios=weights or dict.fromkeys(splits, 1), **settings)
    unread._check_strings(rendered=True)

    return DatasetSpec(
        splits={
            name: source_at(path, format_name, key, options, where, output_of(unread))
            for name, path in splits.items()
        },
        source=source_at(path, format_name, key, options, where, output_of(unread)) if path else None,
        ratios=weights,
        **settings,
    )


def _spec_from_builder(
    builder: str, *, ratios: dict[str, str], options: dict[str, str], where: tuple[str, ...], **settings: Any
) -> DatasetSpec:
    from airflow_tfrecord.sources import Builder
    from airflow_tfrecord.sources.base import ListingContext
    from airflow_tfrecord.sources.tfds.running import RunningBuilder, class_of, instance_of

    others = [settings.pop(name) for name in ("splits", "path", "key", "format_name")]
    if any(others):
        raise click.UsageError("With --builder, leave out --split, --input, --key and --format.")
    if settings["data_dir"] is None or not options.keys() <= {"split", "manual_dir"}:
        raise click.UsageError("With --builder, give --data-dir. Its options are split and manual_dir.")
    sys.path.append(os.getcwd())
    made = instance_of(class_of(builder), settings["config"])
    own = {
        "name": made.name,
        "version": str(made.version),
        "config": getattr(made.builder_config, "name", None),
    }
    settings |= {name: settings[name] or value for name, value in own.items()}
    chosen: dict[str, Any] = options
    source = Builder(builder, steps=tuple(map(Where, where)), **chosen)
    weights = {name: click.FLOAT(weight) for name, weight in ratios.items()}
    spec = DatasetSpec(source=source, ratios=weights or {"train": 1}, **settings)
    if weights:
        return spec
    # Only the builder's downloads tell which splits it has. The build then finds those done.
    run = RunningBuilder.shared(builder, spec.config, source.manual_dir, ListingContext(output_of(spec)))
    names = chosen_splits(
        source.split or "all", list(run.generators), ListingContext(), f"The builder {builder}"
    )
    splits = {name: dataclasses.replace(source, split=name) for name in names}
    return dataclasses.replace(spec, source=None, ratios={}, splits=splits)
