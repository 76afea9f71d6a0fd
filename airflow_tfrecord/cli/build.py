"""The ``build`` command."""

import dataclasses
from typing import Any

import click
from click.core import ParameterSource

from airflow_tfrecord.cli.terminal import printable
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.runner import Runner
from airflow_tfrecord.spec import DEFAULT_FILEPATH_TEMPLATE, SHORT_NAMES, DatasetSpec

_FORMAT_NAMES = {name: name for name in ("parquet", "csv", "jsonl", "tfrecord", "images")}
_FORMAT_NAMES |= {"tsv": "csv", "json": "jsonl"}
_WITH_SPEC = (
    "version",
    "data_dir",
    "cache_dir",
    "overwrite",
    "workers",
    "worker_memory",
    "runner",
    "beam_options",
)
_LISTS = ("columns", "column_names", "null_values")
_TYPES = {"skip_rows": click.INT, "quoted": click.BOOL, "allow_missing_shards": click.BOOL}


def _pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for value in values:
        name, equals, rest = value.partition("=")
        if not name or not equals:
            raise click.BadParameter(f'"{value}" is not of the form {option.metavar}.')
        if name in pairs:
            raise click.BadParameter(f'"{name}" is given twice.')
        pairs[name] = rest
    return pairs


def _beam_options(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    """Read options as Beam's own command line does, where some may be given several times."""
    found: dict[str, list[str]] = {}
    for value in values:
        for name, text in _pairs(context, option, (value,)).items():
            found.setdefault(name, []).append(text)
    return {name: texts if texts[1:] else texts[0] for name, texts in found.items()}


def _pairs_option(flag: str, name: str, metavar: str, text: str) -> Any:
    return click.option(flag, name, metavar=metavar, multiple=True, callback=_pairs, help=text)


@click.command()
@click.argument("name", required=False)
@click.option("--spec", "spec_file", metavar="FILE.yaml", help="Take the settings from a file instead.")
@click.option("--version", metavar="X.Y.Z", help="The version to build.")
@click.option("--data-dir", metavar="DIR", help="A folder, or a gs:// or s3:// URL.")
@_pairs_option("--split", "splits", "NAME=PATH", "A split and its file, folder or glob. Repeat for each.")
@click.option("--input", "path", metavar="PATH", help="One file, folder or glob to divide by --ratio.")
@_pairs_option("--ratio", "ratios", "NAME=WEIGHT", "A split and its share of --input. Repeat for each.")
@click.option("--key", metavar="COLUMN", help="The column that identifies a row.")
@_pairs_option("--feature", "features", "NAME=TYPE", f"A column's type: {', '.join(SHORT_NAMES)}.")
@_pairs_option("--fill", "fill", "NAME=VALUE", "A value to store in place of a column's missing ones.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(_FORMAT_NAMES), case_sensitive=False),
    help="The input's format, if the files do not show it.",
)
@_pairs_option(
    "--source-option", "options", "NAME=VALUE", "An option of the source, such as encoding=cp1252."
)
@click.option("--config", help="The name of the TFDS builder config.")
@click.option("--description", default="", help="Stored in dataset_info.json.")
@click.option("--num-shards", type=int, metavar="N", help="Shards in each split.")
@click.option("--shard-size", type=int, metavar="BYTES", help="The size to aim at for each shard.")
@click.option("--filepath-template", default=DEFAULT_FILEPATH_TEMPLATE, help="The names of the shards.")
@click.option("--shuffle/--no-shuffle", default=True, help="Store by hash of the key, or in order.")
@click.option(
    "--on-duplicate", type=click.Choice(["error", "first"]), default="error", help="For a repeated key."
)
@click.option("--max-bad-records", type=int, default=0, metavar="N", help="Set up to N bad records aside.")
@click.option("--decode-images", is_flag=True, help="Check every image by decoding it in full.")
@click.option("--overwrite", is_flag=True, help="Replace the version if it has other content.")
@click.option("--cache-dir", metavar="DIR", help="Keep encoded input here, for later versions.")
@click.option("--workers", type=int, metavar="N", help="Worker processes. By default one for each core.")
@click.option("--worker-memory", type=int, metavar="BYTES", help="What each worker may use. By default 1 GB.")
@click.option(
    "--runner", metavar="NAME", help="DaskRunner, PortableRunner or DataflowRunner. By default local."
)
@click.option(
    "--beam-option",
    "beam_options",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_beam_options,
    help="A pipeline option. Repeat for each.",
)
def build(*, spec_file: str | None, **given: Any) -> None:
    """Build and publish a version of the dataset NAME. The last line printed is its folder."""
    spec = _spec_from_file(spec_file, given) if spec_file else _spec_from_flags(**given)

    from airflow_tfrecord.stages.build import build
    from airflow_tfrecord.stages.summary import summary_lines

    click.echo(printable("\n".join(summary_lines(build(spec)))))


def _spec_from_file(path: str, given: dict[str, Any]) -> DatasetSpec:
    from airflow_tfrecord.yaml_spec import load_spec

    context = click.get_current_context()
    typed = {name for name in given if context.get_parameter_source(name) is ParameterSource.COMMANDLINE}
    if not typed <= set(_WITH_SPEC):
        flags = [f"--{name.replace('_', '-')}".replace("options", "option") for name in _WITH_SPEC]
        raise click.UsageError(f"With --spec, give only {', '.join(flags[:-1])} or {flags[-1]}.")
    spec, changes = load_spec(path), {name: given[name] for name in typed}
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

    given = options | ({"key": key} if key is not None else {})
    return DatasetSpec(
        splits={name: _source(path, format_name, given) for name, path in splits.items()},
        source=_source(path, format_name, given) if path else None,
        ratios=weights,
        **settings,
    )


def _source(path: str, format_name: str | None, options: dict[str, str]) -> Any:
    from airflow_tfrecord.sources.detection import FORMATS, detect_format

    if not path:
        raise InvalidSpecError("A split's path is empty.")
    name = _FORMAT_NAMES[format_name] if format_name else detect_format(path)
    known = [
        f.name for f in dataclasses.fields(FORMATS[name]) if f.name not in ("path", "conn_id", "map_batches")
    ]
    typed: dict[str, Any] = {}
    for option, value in options.items():
        if option not in known:
            raise InvalidSpecError(
                f'The format {name} has no option "{option}". It has: {", ".join(known) or "none"}.'
            )
        if option == "delimiter":
            value = value.replace("\\t", "\t")
        typed[option] = value.split(",") if option in _LISTS else _TYPES.get(option, click.STRING)(value)
    return FORMATS[name](path, **typed)
