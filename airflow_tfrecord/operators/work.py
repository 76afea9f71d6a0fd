"""What all operators share: running their work, hearing from it, killing it, and what to retry."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, ParamSpec, TypeVar

from airflow_tfrecord.errors import DatasetError, WorkerError
from airflow_tfrecord.provider.full_install.parent import run_in_full_install
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.provider.metrics import Metrics
from airflow_tfrecord.provider.sdk import AirflowFailException, AirflowSkipException, BaseOperator
from airflow_tfrecord.tasks.task import Count, Event, Lineage, NothingToBuildError, Subject, Task

if TYPE_CHECKING:
    from airflow.sdk import Context

P = ParamSpec("P")
T = TypeVar("T")


@contextmanager
def airflow_errors() -> Iterator[None]:
    """Run a task's work with Airflow's Connections, and keep Airflow from retrying what cannot succeed."""
    use_connections()
    try:
        yield
    except NothingToBuildError as error:
        raise AirflowSkipException(str(error)) from None
    except DatasetError as error:
        if error.retryable:
            raise
        raise AirflowFailException(str(error)) from None


def task_of(context: Context) -> str:
    """Name a task in its run, for a dataset's history."""
    task = context["ti"]
    index = getattr(task, "map_index", None)
    return f"{task.dag_id}/{task.run_id}/{task.task_id}" + (f"[{index}]" if index not in (None, -1) else "")


class WorkOperator(BaseOperator):
    """Runs a function of ``airflow_tfrecord.tasks``."""

    stage: ClassVar[str]
    _lineage: Lineage | None = None
    _running: tuple[Task, threading.Thread] | None = None

    def get_openlineage_facets_on_complete(self, task_instance: object) -> Any:
        """Tell OpenLineage what the build read and, from the publish task, what it wrote."""
        from airflow_tfrecord.provider.lineage import lineage_of

        return lineage_of(self._lineage) if self._lineage else None

    def on_kill(self) -> None:
        if running := self._running:
            running[0].on_kill()
            # Airflow 3's signal handler only calls this. Raising stops the work, and a publisher rolls back.
            if running[1] is threading.current_thread():
                raise WorkerError("The task was killed.")

    def _run(
        self, context: Context, work: Callable[Concatenate[Task, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        metrics = Metrics(self.stage)

        def hear(event: Event) -> None:
            if isinstance(event, Subject):
                metrics.dataset = event.dataset
            elif isinstance(event, Count):
                metrics.count(*event)
            else:
                self._hear(context, event)

        task = dataclasses.replace(self._task(), tell=hear)
        self._running = task, threading.current_thread()
        try:
            with metrics.measuring():
                return run_in_full_install(task, work, *args, **kwargs)
        finally:
            self._running = None

    def _task(self) -> Task:
        return Task()

    def _hear(self, context: Context, event: Event) -> None:
        if isinstance(event, Lineage):
            self._lineage = event
