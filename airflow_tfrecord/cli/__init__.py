"""The ``airflow-tfrecord`` command. Results go to standard output, progress and logs to standard error."""

import gc
import logging
from typing import Any

import click

from airflow_tfrecord.cli.build import build
from airflow_tfrecord.cli.clean import clean
from airflow_tfrecord.cli.describe import diff, inspect
from airflow_tfrecord.cli.erase import erase
from airflow_tfrecord.cli.export import export
from airflow_tfrecord.cli.lifecycle import list_, promote, release, withdraw
from airflow_tfrecord.cli.query import query
from airflow_tfrecord.cli.read import head, verify
from airflow_tfrecord.cli.terminal import printable
from airflow_tfrecord.engine.local.lean import make_lean
from airflow_tfrecord.errors import DatasetError
from airflow_tfrecord.spec.release import __version__


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DatasetError as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(
    cls=_Commands,
    commands=[
        build,
        clean,
        diff,
        erase,
        export,
        head,
        inspect,
        list_,
        promote,
        query,
        release,
        verify,
        withdraw,
    ],
)
@click.version_option(__version__)
def main() -> None:
    """Build and read versioned, shuffled, sharded TFRecord datasets."""
    log = logging.getLogger("airflow_tfrecord")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)


def run() -> None:
    """Be the program, which unlike a caller of ``main`` has its process to itself."""
    # Imports make many objects and little garbage, and at the exit none is worth collecting.
    gc.set_threshold(50_000)
    try:
        main(obj=make_lean)
    finally:
        gc.freeze()
