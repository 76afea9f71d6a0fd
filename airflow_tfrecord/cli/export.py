"""The ``export`` command."""

from typing import Any

import click

from airflow_tfrecord.cli.options import (
    early_engine,
    import_less_if_plain,
    reading_options,
    running_options,
    source_at,
)
from airflow_tfrecord.cli.terminal import printable
from airflow_tfrecord.spec.shard_names import EXTENSIONS


@click.command()
@click.option("--input", "path", metavar="PATH", required=True, help="A file, a folder or a glob.")
@click.option("--output", metavar="DIR", required=True, help="A folder, or a gs:// or s3:// URL.")
@reading_options
@click.option(
    "--feature-list",
    "feature_lists",
    metavar="COLUMN",
    multiple=True,
    help="Write SequenceExamples, with this feature list.",
)
@click.option("--payload-column", metavar="COLUMN", help="Write this column's bytes as the records.")
@click.option("--prefix", metavar="P", help="How each name starts.  [default: part]")
@click.option("--shard-name-template", metavar="T", help="What follows.  [default: -SSSSS-of-NNNNN]")
@click.option("--suffix", metavar="S", help="What follows that.  [default: .tfrecords]")
@click.option("--num-shards", type=int, default=0, metavar="N", help="How many files. 0 is automatic.")
@click.option("--compression", type=click.Choice(list(EXTENSIONS), case_sensitive=False), default="none")
@click.option("--shuffle/--no-shuffle", default=False, help="Order by hash of the key, or as in the input.")
@click.option("--index", is_flag=True, help="Write each shard's index beside it.")
@click.option("--temp-directory", metavar="DIR", help="Keep the work in progress here.")
@click.option("--overwrite", is_flag=True, help="Replace an export that has other content.")
@running_options
def export(
    *,
    path: str,
    key: str | None,
    format_name: str | None,
    options: dict[str, str],
    where: tuple[str, ...],
    **settings: Any,
) -> None:
    """Write plain TFRecord files. The last line printed is their folder."""
    import_less_if_plain(settings)
    from airflow_tfrecord.spec.export import ExportSpec

    spec = ExportSpec(source=source_at(path, format_name, key, options, where), **settings)
    with early_engine(spec) as engine:
        from airflow_tfrecord.exporting.files import export_on
        from airflow_tfrecord.exporting.summary import export_lines

        click.echo(printable("\n".join(export_lines(export_on(engine, spec)))))
