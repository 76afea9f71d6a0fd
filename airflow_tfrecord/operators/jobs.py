"""What the operators that run Beam jobs share: the runner, the link to its job, and deferring."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from airflow_tfrecord.engine.caller import StillRunningError
from airflow_tfrecord.engine.remote.dataflow_job import DataflowJob
from airflow_tfrecord.operators.base import StageOperator
from airflow_tfrecord.provider.sdk import BaseOperatorLink, TaskDeferred, XCom, conf
from airflow_tfrecord.provider.site_defaults import site_runner, with_site_defaults
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.publishing import Publishing
from airflow_tfrecord.spec.runner import Runner
from airflow_tfrecord.tasks.building import Dataset
from airflow_tfrecord.tasks.task import Event, Start, Task
from airflow_tfrecord.triggers import DataflowJobTrigger

if TYPE_CHECKING:
    from airflow.sdk import Context


class DataflowJobLink(BaseOperatorLink):
    """Leads to the task's latest job in Google Cloud's console."""

    name = "Dataflow job"
    xcom_key = "dataflow_job"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(XCom.get_value(key=self.xcom_key, ti_key=ti_key) or "")


class BeamStageOperator(StageOperator):
    """
    Runs a stage that has Beam jobs.

    :param runner: The Beam runner, in place of the spec's or the site's.
    :param beam_options: Beam's pipeline options, over those of the spec and the site.
    :param deferrable: Free the worker slot while a job runs on Dataflow. Other runners need the task.
    """

    template_fields: Sequence[str] = ("runner", "beam_options")
    operator_extra_links = (DataflowJobLink(),)
    _declared: Publishing | None = None
    _awaited: tuple[str, str] = ("", "")

    def __init__(
        self,
        *,
        runner: str | None = None,
        beam_options: Mapping[str, Any] | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.runner = runner
        self.beam_options = beam_options
        self.deferrable = deferrable

    def execute(self, context: Context) -> dict[str, Any]:
        try:
            return super().execute(context)
        except StillRunningError as running:
            trigger, title = DataflowJobTrigger(job=msgspec.to_builtins(running.job)), running.title
        raise TaskDeferred(trigger=trigger, method_name="execute_complete", kwargs={"title": title})

    def execute_complete(self, context: Context, event: dict[str, Any], title: str = "") -> dict[str, Any]:
        """Run the stage again. It finds the job's receipts, and goes on to its next job or its end."""
        self._awaited = event["job_id"], title
        self.deferrable &= "error" not in event
        return self.execute(context)

    def _task(self) -> Task:
        own = Runner.of(self.runner, self.beam_options).check_storable()
        labels = {"dag": self.dag_id, "task": self.task_id}
        return Task(labels, own, site_runner(), self.deferrable, self._awaited)

    def _hear(self, context: Context, event: Event) -> None:
        if isinstance(event, DataflowJob):
            context["ti"].xcom_push(key=DataflowJobLink.xcom_key, value=event.url)
        super()._hear(context, event)

    def _start_from(self, dataset: object) -> None:
        """Take note of a spec as the DAG declares it."""
        self._follow_tasks_in(dataset)
        self._declared = Publishing.of(dataset) if isinstance(dataset, DatasetSpec) else None

    def _dataset(self, given: Any, context: Context, *, skip_if_empty: bool = False) -> Dataset:
        """Return a spec with all that preparing it needs, or the output of an earlier task as it is."""
        if not isinstance(given, DatasetSpec):
            return given
        # Airflow renders the arguments of a mapped task without asking the operator.
        spec = with_site_defaults(given if self._is_rendered else self.render_template(given, context))
        # What a subclass or a cluster policy has changed must not be undone by publish, which reads the DAG.
        declared, used = self.render_template(self._declared, context), Publishing.of(spec)
        same = [
            name for name in used.templated_fields if getattr(declared, name, None) == getattr(used, name)
        ]
        return spec, start_of(context, skip_if_empty)._replace(as_declared=same, task_id=self.task_id)

    def _runs(self, stage: str) -> bool:
        starts_from_spec = isinstance(getattr(self, "dataset", None), DatasetSpec)
        return super()._runs(stage) or (starts_from_spec and stage in ("prepare", "analyze"))


def start_of(context: Context, skip_if_empty: bool) -> Start:
    """Name the run and the series of retries."""
    task = context["ti"]
    # Clearing a task raises its max_tries, and a run's id may be used again.
    attempt = f"{context['dag_run'].start_date}/{task.max_tries}"
    return Start(f"{task.dag_id}/{task.run_id}", attempt, skip_if_empty)
