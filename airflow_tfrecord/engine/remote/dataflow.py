"""
Starting a job on Dataflow, or finding the one that an earlier try started.

Such a job outlives its launcher. Its id is stored as soon as it is known, and its name follows from its work,
which finds it again if the launcher died even before that.
"""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import apache_beam as beam
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.beam_compat import submitting_with
from airflow_tfrecord.engine.caller import Caller, StillRunningError
from airflow_tfrecord.engine.options import pipeline_options
from airflow_tfrecord.engine.remote.dataflow_job import DataflowJob, DataflowService
from airflow_tfrecord.engine.remote.job import Expand
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import DatasetError, InvalidSpecError, WorkerError
from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.spec.runner import DATAFLOW, Runner
from airflow_tfrecord.storage.checked import read_sealed, seal

log = logging.getLogger(__name__)

_WAYS_TO_INSTALL = (
    "sdk_container_image",
    "extra_package",
    "extra_packages",
    "requirements_file",
    "setup_file",
)
_LONGEST_NAME = 63
_CANCELLING_SECONDS = 3600


@contextmanager
def dataflow_job(
    runner: Runner, title: str, expand: Expand, context: WorkerContext, caller: Caller
) -> Iterator[DataflowJob]:
    """Attach to the job or start it. Only a kill cancels it: after any other failure, a retry attaches."""
    assert context.folder is not None
    service = service_of(runner, context)
    options = job_options(runner, title, context, caller.labels)
    note = context.folder / "dataflow.json"
    job = read_sealed(note, DataflowJob)
    try:
        if job is None or job.id != caller.awaited:
            if title == caller.awaited_title:
                # Deferring again could go on for ever, with a new job each time.
                log.warning("%s: the input or the spec has changed while the task was deferred", title)
                caller.defers = False
            job = _unless_over(job or service.active_job(options["job_name"]), caller)
            if job:
                log.info("%s: attaching to the Dataflow job that is already running", title)
            job = job or _submit(service, options, expand, context)
            note.write([seal(job)])
        log.info("%s: %s", title, job.url)
        caller.on_start(job)
        if caller.defers and not job.has_ended():
            raise StillRunningError(job, title)
        yield job
    except BaseException as error:
        if caller.is_killed or not isinstance(error, Exception):
            with suppress(DatasetError):
                if running := service.active_job(options["job_name"]) if job is None else job:
                    running.cancel()
        raise


def service_of(runner: Runner, context: WorkerContext) -> DataflowService:
    """Check all that can be checked before a job is paid for."""
    assert context.folder is not None
    options = runner.options
    for place in (context.folder.parent.parent, *context.places):
        if place.is_local:
            raise InvalidSpecError(
                f"Dataflow's workers cannot see {place}. Keep data_dir, cache_dir and the input in a bucket."
            )
    for name in ("project", "region", "temp_location"):
        if not options.get(name):
            raise InvalidSpecError(f'{DATAFLOW} needs the Beam option "{name}".')
    if not options.keys() & set(_WAYS_TO_INSTALL):
        raise InvalidSpecError(
            'Dataflow\'s workers need airflow-tfrecord. Set the Beam option "sdk_container_image" to an '
            'image that has it, or "extra_package" to its wheel.'
        )
    try:
        from google.cloud import dataflow_v1beta3  # noqa: F401
    except ImportError:
        raise InvalidSpecError(f'{DATAFLOW} needs this package\'s extra "dataflow".') from None
    return DataflowService(
        options["project"],
        options["region"],
        options.get("dataflow_endpoint"),
        context.folder.conn_id if context.folder.url.startswith("gs://") else None,
        str(options.get("no_auth")).lower() == "true",
        options.get("impersonate_service_account"),
    )


def job_options(
    runner: Runner, title: str, context: WorkerContext, labels: Mapping[str, str]
) -> dict[str, Any]:
    """Add a name and labels that Dataflow takes, which Airflow's ids are not."""
    assert context.folder is not None
    ending = f"-{context.folder.name[:12]}"
    words = re.findall("[a-z0-9]+", f"{runner.options.get('job_name', context.name)} {title}".lower())
    name = "-".join(words if words[0][0].isalpha() else ["job", *words])

    given = runner.options.get("labels") or {}
    if not isinstance(given, dict):
        given = dict(label.partition("=")[::2] for label in ([given] if isinstance(given, str) else given))
    own = {"airflow-tfrecord": __version__, "dataset": context.name, **labels}
    valid = {key: re.sub("[^a-z0-9_-]", "-", value.lower())[:_LONGEST_NAME] for key, value in own.items()}
    return runner.options | {
        "job_name": name[: _LONGEST_NAME - len(ending)].rstrip("-") + ending,
        "labels": [f"{key}={value}" for key, value in (valid | given).items()],
    }


def launch(options: Mapping[str, Any], expand: Expand, context: WorkerContext) -> Any:
    """Have Beam build the job, validate it and, unless it is a dry run, submit it."""
    with pickling.by_value(expand):
        try:
            pipeline = beam.Pipeline(DataflowRunner(), pipeline_options(options, {}))
        except ValueError as error:
            raise InvalidSpecError(" ".join(str(error).split())) from None
        expand(pipeline, context.open())
        return pipeline.run()


def _unless_over(job: DataflowJob | None, caller: Caller) -> DataflowJob | None:
    # Until it has stopped, a cancelled job keeps its name from being used again.
    deadline = time.monotonic() + _CANCELLING_SECONDS
    while job and job.state() == "CANCELLING":
        if time.monotonic() > deadline:
            raise WorkerError(f"An earlier job is still being cancelled, and keeps its name: {job.url}")
        caller.check()
        time.sleep(2)
    return None if job is None or job.has_ended() else job


def _submit(
    service: DataflowService, options: dict[str, Any], expand: Expand, context: WorkerContext
) -> DataflowJob:
    # It would log the whole job, with every option.
    logging.getLogger("apache_beam.runners.dataflow.internal.apiclient").setLevel(logging.WARNING)
    try:
        with submitting_with(service.credentials()) if service.conn_id else nullcontext():
            result = launch(options, expand, context)
    except DatasetError:
        raise
    except Exception as error:
        # The reply may have been lost, or another try of the task may have come first.
        if job := service.active_job(options["job_name"]):
            return job
        raise WorkerError(f"Dataflow did not take the job: {type(error).__name__}: {error}") from error
    if not hasattr(result, "job_id") or not result.has_job:
        raise InvalidSpecError(
            f'The job "{options["job_name"]}" is valid, but the options keep it from running.'
        )
    return DataflowJob(service, result.job_id())
