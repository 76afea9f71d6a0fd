"""Following a job on a cluster. Only its receipts can show that it has succeeded."""

import logging
import re
import time
from collections.abc import Callable
from typing import Any, Protocol

from airflow_tfrecord.engine.progress import LOG_EVERY_SECONDS
from airflow_tfrecord.engine.worker_context import UNFIT, WorkerContext
from airflow_tfrecord.errors import DatasetError, InvalidSpecError, WorkerError

log = logging.getLogger(__name__)

# Adds a job's transforms to a pipeline.
Expand = Callable[[Any, WorkerContext], None]

_LONGEST_WAIT_SECONDS = 30.0
_MOST_CHARACTERS = 6000


class RemoteJob(Protocol):
    """A job that a runner has accepted."""

    def outcome(self) -> str | None:
        """Return None while it runs, and then the runner's report of what went wrong, which may be empty."""

    def cancel(self) -> None:
        """Ask the runner to stop it."""


def follow(
    job: RemoteJob, context: WorkerContext, describe: Callable[[], str], check: Callable[[], None]
) -> None:
    """
    Wait for a job to end, and raise its error if it has one.

    :param describe: Says how far the job is.
    :param check: Called several times a second, to raise if the task was killed.
    """
    started = logged = time.monotonic()
    while (report := job.outcome()) is None:
        now = time.monotonic()
        # The runner would try again, several times, what cannot succeed.
        if (failure := context.failure()) and not failure.retryable:
            job.cancel()
            raise failure
        # A long job is asked about less often.
        wait = min(_LONGEST_WAIT_SECONDS, 0.2 + (now - started) / 20)
        if now - logged >= max(LOG_EVERY_SECONDS, 10 * wait):
            logged = now
            log.info("%s", describe())
        while time.monotonic() < now + wait:
            check()
            time.sleep(0.1)
    if report:
        raise _error_in(report, context)


def _error_in(report: str, context: WorkerContext) -> DatasetError:
    if unfit := re.search(rf"{UNFIT}a worker.*?(every worker|on both)\.", report):
        return InvalidSpecError(unfit[0])
    if failure := context.failure():
        return failure
    hint = ""
    if "No module named" in report or "deserialization of the task graph" in report:
        hint = "\nThe cluster needs airflow-tfrecord, and the libraries that your own code imports."
    return WorkerError(f"The job failed on the cluster:\n{report[-_MOST_CHARACTERS:].rstrip()}{hint}")
