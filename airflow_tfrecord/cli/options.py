"""The flags that ``build`` and ``export`` share, and the source that they describe."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Output
from airflow_tfrecord.sources.detection import FORMATS, detect_format
from airflow_tfrecord.spec.shared import SHORT_NAMES, Spec
from airflow_tfrecord.steps.where import Where

if TYPE_CHECKING:
    from airflow_tfrecord.engine.engine import Engine

_FORMAT_NAMES = {name: name for name in FORMATS} | {"tsv": "csv", "json": "jsonl"}
_LISTS = ("columns", "column_names", "null_values")
_TYPES = {
    "skip_rows": click.INT,
    "quoted": click.BOOL,
    "allow_missing_shards": click.BOOL,
    "huggingface": click.BOOL,
}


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


def pairs_option(flag: str, name: str, metavar: str, text: str) -> Any:
    """Declare a flag that takes NAME=VALUE, once for each name."""
    return click.option(flag, name, metavar=metavar, multiple=True, callback=_pairs, help=text)


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


reading_options = _together(
    click.option(
        "--key", metavar="COLUMN", help="The column that identifies a row, or several with commas between."
    ),
    click.option(
        "--where", metavar="CONDITION", multiple=True, help="Keep the rows that meet a DuckDB condition."
    ),
    pairs_option("--feature", "features", "NAME=TYPE", f"A column's type: {', '.join(SHORT_NAMES)}."),
    pairs_option("--fill", "fill", "NAME=VALUE", "A value to store in place of a column's missing ones."),
    click.option(
        "--format",
        "format_name",
        type=click.Choice(list(_FORMAT_NAMES), case_sensitive=False),
        help="The input's format, if the files do not show it.",
    ),
    pairs_option(
        "--source-option", "options", "NAME=VALUE", "An option of the source, such as encoding=cp1252."
    ),
    click.option(
        "--max-bad-records", type=int, default=0, metavar="N", help="Set up to N bad records aside."
    ),
    click.option(
        "--accept", metavar="DOUBT", multiple=True, help="Build in spite of the doubt of this name."
    ),
)
running_options = _together(
    click.option("--workers", type=int, metavar="N", help="Worker processes. By default one for each core."),
    click.option(
        "--worker-memory", type=int, metavar="BYTES", help="What each worker may use. By default 1 GB."
    ),
    click.option(
        "--runner", metavar="NAME", help="DaskRunner, PortableRunner or DataflowRunner. By default local."
    ),
    click.option(
        "--beam-option",
        "beam_options",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_beam_options,
        help="A pipeline option. Repeat for each.",
    ),
)


def import_less_if_plain(given: dict[str, Any]) -> None:
    """Let the program start leaner, unless a flag brings in code that is not this package's."""
    make_lean = click.get_current_context().obj
    if make_lean and not any(map(given.get, ("transform", "builder", "runner", "beam_options"))):
        make_lean()


def early_engine(spec: Spec) -> Engine:
    """Return the spec's engine. In the program, its workers load Beam while the stages are imported."""
    from airflow_tfrecord.engine.engine import Engine

    engine = Engine.of(spec)
    if click.get_current_context().obj:
        engine.warm_up(has_own_code=spec._has_own_code)
    return engine


def source_at(
    path: str,
    format_name: str | None,
    key: str | None,
    options: dict[str, str],
    where: Sequence[str],
    output: Output | None = None,
) -> Any:
    """Make the source for a path."""
    if not path:
        raise InvalidSpecError("The input's path is empty.")
    name = _FORMAT_NAMES[format_name] if format_name else detect_format(path, output)
    known = [
        f.name
        for f in dataclasses.fields(FORMATS[name])
        if f.name not in ("path", "conn_id", "map_batches", "steps", "table", "catalog", "annotations")
    ]
    typed: dict[str, Any] = {}
    for option, value in (options | ({} if key is None else {"key": key})).items():
        if option not in known:
            raise InvalidSpecError(
                f'The format {name} has no option "{option}". It has: {", ".join(known) or "none"}.'
            )
        if option == "delimiter":
            value = value.replace("\\t", "\t")
        is_list = option in _LISTS or (option == "key" and "," in value)
        typed[option] = value.split(",") if is_list else _TYPES.get(option, click.STRING)(value)
    return FORMATS[name](path, steps=tuple(map(Where, where)), **typed)
