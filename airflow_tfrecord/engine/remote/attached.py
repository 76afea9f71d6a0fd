"""Jobs on Dask and on a portable job service, which their launcher stays connected to."""

import logging
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import apache_beam as beam

from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.options import pipeline_options
from airflow_tfrecord.engine.remote.job import Expand
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import DatasetError, InvalidSpecError, WorkerError
from airflow_tfrecord.spec.runner import DASK, Runner

log = logging.getLogger(__name__)


class AttachedJob:
    """Beam can only block on such a job, so a thread does, and the task stays free to notice a signal."""

    def __init__(self, result: Any) -> None:
        self._result = result
        self._report: str | None = None
        threading.Thread(target=self._wait, daemon=True).start()

    def outcome(self) -> str | None:
        return self._report

    def cancel(self) -> None:
        if self._report is None:
            self._report = "It was cancelled."
            try:
                self._result.cancel()
            except Exception as error:
                log.warning("The job could not be cancelled, and may still be running: %s", error)

    def _wait(self) -> None:
        try:
            self._result.wait_until_finish()
            self._report = ""
        except BaseException as error:
            self._report = "".join(traceback.format_exception(error))


@contextmanager
def attached_job(
    runner: Runner, name: str, expand: Expand, context: WorkerContext, *, is_dealt: bool
) -> Iterator[AttachedJob]:
    """Start a job, and cancel it if it is left early. In one that ``is_dealt``, each element is much work."""
    beam_runner, options = _dask(runner, is_dealt) if runner.name == DASK else _portable(runner, name)
    try:
        with pickling.by_value(expand):
            pipeline = beam.Pipeline(beam_runner, options)
            expand(pipeline, context.open())
            result = pipeline.run()
    except DatasetError:
        raise
    except Exception as error:
        raise WorkerError(
            f"{runner.name} could not start the job: {type(error).__name__}: {error}"
        ) from error
    job = AttachedJob(result)
    try:
        yield job
    finally:
        job.cancel()
        if runner.name == DASK:
            result.client.close()


def _dask(runner: Runner, is_dealt: bool) -> tuple[Any, Any]:
    if not find_spec("distributed"):
        raise InvalidSpecError(f'{DASK} needs this package\'s extra "dask".')
    from apache_beam.runners.dask.dask_runner import DaskRunner

    if not runner.options.keys() & {"dask_client_address", "dask_scheduler_file"}:
        raise InvalidSpecError(
            f'{DASK} needs the Beam option "dask_client_address", such as tcp://scheduler:8786.'
        )
    # By default 128 items make a partition, which puts most jobs on one worker.
    defaults = {"dask_partition_size": 1} if is_dealt and "dask_npartitions" not in runner.options else {}
    return DaskRunner(), pipeline_options(runner.options, defaults)


def _portable(runner: Runner, name: str) -> tuple[Any, Any]:
    from apache_beam.runners.portability.portable_runner import PortableRunner

    if "job_endpoint" not in runner.options:
        raise InvalidSpecError(f'{runner.name} needs the Beam option "job_endpoint", such as jobserver:8099.')
    return PortableRunner(), pipeline_options(runner.options, {"job_name": name}, strict=False)
