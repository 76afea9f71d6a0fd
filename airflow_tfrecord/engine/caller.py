"""What the engine knows of the task that it works for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from airflow_tfrecord.engine.remote.dataflow_job import DataflowJob
from airflow_tfrecord.errors import WorkerError


@dataclass
class Caller:
    """
    A task, and how it wants to hear of jobs that outlive it.

    :param labels: To put on such a job.
    :param on_start: Called as soon as such a job is known.
    :param defers: Whether to raise ``StillRunningError`` instead of waiting for it.
    :param awaited: The id of the job that the task has waited for elsewhere, whose outcome now counts.
    :param awaited_title: What that job was for.
    :param on_cache_hits: Called with a number of results that were found in the cache.
    """

    labels: Mapping[str, str] = field(default_factory=dict)
    on_start: Callable[[DataflowJob], None] = lambda job: None
    defers: bool = False
    awaited: str = ""
    awaited_title: str = ""
    on_cache_hits: Callable[[int], None] = lambda hits: None
    is_killed: bool = False

    def check(self) -> None:
        """Raise if the task was killed."""
        if self.is_killed:
            raise WorkerError("The task was killed.")


class StillRunningError(Exception):
    """The stage cannot go on before a job has ended. Run again after that, it goes on from there."""

    def __init__(self, job: DataflowJob, title: str) -> None:
        super().__init__(job, title)
        self.title = title
        self.job = job
