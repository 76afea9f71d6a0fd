"""What a task's work knows of the task, and what it tells it along the way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from airflow_tfrecord.engine.caller import Caller
from airflow_tfrecord.engine.remote.dataflow_job import DataflowJob
from airflow_tfrecord.errors import EmptySplitError, MissingInputError
from airflow_tfrecord.spec.runner import Runner

if TYPE_CHECKING:
    from airflow_tfrecord.engine.engine import Engine


class Subject(NamedTuple):
    """The name of the dataset that the work is for."""

    dataset: str


class Count(NamedTuple):
    """An amount to add to a metric."""

    metric: str
    amount: int


class Lineage(NamedTuple):
    """The folders that were read and, once it is visible, the one that was written, with its types."""

    inputs: list[str]
    output: str | None = None
    version: str | None = None
    types: Mapping[str, str] = {}


Event = Subject | Count | Lineage | DataflowJob


class NothingToBuildError(Exception):
    """The input has no files or no rows, and the task is to be skipped."""


def _ignore(*_: object) -> None:
    pass


@dataclass
class Task:
    """
    One try of a task.

    :param labels: To put on a job that outlives it.
    :param runner: Its own runner, which goes before the spec's. The ``site_runner`` goes after that.
    :param defers: Whether to raise ``StillRunningError`` instead of waiting for a job on Dataflow.
    :param awaited: The id and the title of the job that it has waited for elsewhere.
    :param on_kill: Ends the job or the process that does its work. This is safe in a signal handler.
    """

    labels: Mapping[str, str] = field(default_factory=dict)
    runner: Runner = field(default_factory=Runner)
    site_runner: Runner = field(default_factory=Runner, repr=False)
    defers: bool = False
    awaited: tuple[str, str] = ("", "")
    tell: Callable[[Event], None] = _ignore
    on_kill: Callable[[], None] = _ignore

    def count(self, **amounts: int) -> None:
        for metric, amount in amounts.items():
            self.tell(Count(metric, amount))

    def engine(self, workers: int | None, worker_memory: int | None, runner: Runner) -> Engine:
        """Return an engine for what a spec says."""
        from airflow_tfrecord.engine.engine import Engine

        caller = Caller(self.labels, self.tell, self.defers, *self.awaited)
        caller.on_cache_hits = lambda hits: self.count(cache_hits=hits)
        engine = Engine(workers, self.runner.over(runner, self.site_runner), caller, worker_memory)
        self.on_kill = engine.kill
        return engine


class Start(NamedTuple):
    """
    How a task starts from a spec.

    :param run: Names the DAG run, which has a staging area of its own.
    :param attempt: Names a series of retries.
    :param skips: Whether input with no files or no rows skips the task, instead of failing it.
    :param as_declared: As in ``Build``, where ``task_id`` is ``declared_by``.
    """

    run: str
    attempt: str
    skips: bool = False
    as_declared: Sequence[str] = ()
    task_id: str = ""

    @contextmanager
    def skipping_if_empty(self) -> Iterator[None]:
        try:
            yield
        except (MissingInputError, EmptySplitError) as error:
            if self.skips and (isinstance(error, EmptySplitError) or error.is_absent):
                raise NothingToBuildError(str(error)) from None
            raise
