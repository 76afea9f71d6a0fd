"""What the operators of all stages share: templates in a spec, and which task to run again."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.errors import InvalidSpecError, StagingError
from airflow_tfrecord.operators.work import WorkOperator, airflow_errors
from airflow_tfrecord.provider.sdk import AirflowFailException, XComArg
from airflow_tfrecord.spec.templates import Templated

if TYPE_CHECKING:
    from airflow.sdk import Context


class StageOperator(WorkOperator):
    """Runs one stage of a build, and returns its result as plain JSON."""

    ui_color = "#ffe0b2"
    _is_rendered = False

    @abstractmethod
    def run_stage(self, context: Context) -> dict[str, Any]:
        """Call the stage's function."""

    def execute(self, context: Context) -> dict[str, Any]:
        with airflow_errors():
            try:
                return self.run_stage(context)
            except StagingError as error:
                tasks = self._tasks_of(error.stage)
                if tasks == [self.task_id]:
                    # This very task is the one to run again, so let Airflow retry it.
                    raise RuntimeError(str(error)) from None
                names = " and ".join(f'"{task}"' for task in tasks) or f"of the {error.stage} stage"
                raise AirflowFailException(
                    f"{error} Clear the task {names}, with those downstream."
                ) from None

    def render_template(self, content: Any, context: Context, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(content, Templated):
            return super().render_template(content, context, *args, **kwargs)

        def render(value: Any) -> Any:
            rendered = self.render_template(value, context, *args, **kwargs)
            # With native rendering, a config named "2026" comes back as a number.
            return str(rendered) if isinstance(value, str) and type(rendered) in (int, float) else rendered

        self._is_rendered = True
        try:
            return content._rendered(render)
        except InvalidSpecError as error:
            raise AirflowFailException(str(error)) from None

    def _follow_tasks_in(self, spec: object) -> None:
        """Run after each task whose output the spec holds. Airflow does not look inside objects for those."""

        def follow(value: Any) -> Any:
            XComArg.apply_upstream_relationship(self, value)
            return value

        if isinstance(spec, Templated):
            spec._rendered(follow)

    def _runs(self, stage: str) -> bool:
        return stage == self.stage

    def _tasks_of(self, stage: str) -> list[str]:
        """Find the tasks that run a stage of this build: this one, or those whose output leads to it."""
        if self._runs(stage):
            return [self.task_id]
        upstream = [task for task in self.upstream_list if isinstance(task, StageOperator)]
        earlier = [task for task in upstream if task.stage not in ("publish", self.stage)]
        return sorted({task_id for task in earlier for task_id in task._tasks_of(stage)})
