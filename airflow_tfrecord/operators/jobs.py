"""What the operators that run Beam jobs share: the runner, the link to its job, deferring and killing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.errors import EmptySplitError, MissingInputError
from airflow_tfrecord.operators.base import StageOperator
from airflow_tfrecord.provider.sdk import (
    AirflowSkipException,
    BaseOperatorLink,
    TaskDeferred,
    XCom,
    conf,
)
from airflow_tfrecord.provider.site_defaults import site_runner, with_site_defaults
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.runner import Runner

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_tfrecord.engine.engine import Engine
    from airflow_tfrecord.engine.remote.dataflow_job import DataflowJob
    from airflow_tfrecord.staging.results import Build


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
    _engine: Engine | None = None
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
        import msgspec

        from airflow_tfrecord.engine.caller import StillRunningError
        from airflow_tfrecord.triggers import DataflowJobTrigger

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

    def on_kill(self) -> None:
        if self._engine is not None:
            self._engine.kill()
        super().on_kill()

    def _start_engine(self, context: Context, workers: int | None, runner: Runner) -> Engine:
        from airflow_tfrecord.engine.caller import Caller
        from airflow_tfrecord.engine.engine import Engine

        def link(job: DataflowJob) -> None:
            context["ti"].xcom_push(key=DataflowJobLink.xcom_key, value=job.url)

        caller = Caller({"dag": self.dag_id, "task": self.task_id}, link, self.deferrable, *self._awaited)
        own = Runner.of(self.runner, self.beam_options).check_storable()
        self._engine = Engine(workers, own.over(runner, site_runner()), caller)
        return self._engine

    @contextmanager
    def _prepared(
        self, dataset: Any, context: Context, *, skip_if_empty: bool = False
    ) -> Iterator[tuple[Build, Engine]]:
        """Yield the build and a running engine, from a spec or from the output of an earlier task."""
        from airflow_tfrecord.stages.prepare import prepare_dataset
        from airflow_tfrecord.staging.results import Build

        if not isinstance(dataset, DatasetSpec):
            self._build = Build.from_xcom(dataset)
            with self._start_engine(context, self._build.workers, self._build.runner) as engine:
                yield self._build, engine
            return
        # Airflow renders the arguments of a mapped task without asking the operator.
        spec = with_site_defaults(dataset if self._is_rendered else self.render_template(dataset, context))
        with self._start_engine(context, spec.workers, spec._runner) as engine:
            with skipping_if_empty(skip_if_empty):
                self._build = prepare_dataset(
                    spec,
                    engine,
                    run=run_of(context),
                    attempt=attempt_of(context),
                    is_alone=self.stage == "prepare",
                )
            yield self._build, engine

    def _runs(self, stage: str) -> bool:
        starts_from_spec = isinstance(getattr(self, "dataset", None), DatasetSpec)
        return super()._runs(stage) or (starts_from_spec and stage in ("prepare", "analyze"))


def run_of(context: Context) -> str:
    """Name a DAG run, which has a staging area of its own."""
    return f"{context['ti'].dag_id}/{context['ti'].run_id}"


def attempt_of(context: Context) -> str:
    """Name a series of retries. Clearing a task raises its max_tries, and a run's id may be used again."""
    return f"{context['dag_run'].start_date}/{context['ti'].max_tries}"


@contextmanager
def skipping_if_empty(skips: bool) -> Iterator[None]:
    """Skip the task, if it is to, when its input has no files or no rows."""
    try:
        yield
    except (MissingInputError, EmptySplitError) as error:
        if skips and (isinstance(error, EmptySplitError) or error.is_absent):
            raise AirflowSkipException(str(error)) from None
        raise
