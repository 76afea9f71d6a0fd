"""The operators that begin and end a build, for all splits together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.assets import asset_at
from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.operators.base import StageOperator
from airflow_tfrecord.operators.events import add_own_alias, send_event
from airflow_tfrecord.operators.jobs import BeamStageOperator
from airflow_tfrecord.provider.full_install.parent import run_in_full_install
from airflow_tfrecord.provider.page_urls import page_of
from airflow_tfrecord.provider.sdk import BaseOperatorLink
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.publishing import Publishing
from airflow_tfrecord.staging.names import REJECTED
from airflow_tfrecord.staging.results import FinalizedSplit
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.tasks import building, publishing
from airflow_tfrecord.tasks.task import Task

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg


class PrepareDatasetOperator(BeamStageOperator):
    """
    Pin the input, and settle one schema for all splits.

    :param spec: What to build. Its strings are templated.
    :param skip_if_empty: Skip the build, instead of failing, if a source has no files or no rows.
    """

    stage = "prepare"
    template_fields: Sequence[str] = ("spec", *BeamStageOperator.template_fields)

    def __init__(self, *, spec: DatasetSpec, skip_if_empty: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self.skip_if_empty = skip_if_empty
        self._start_from(spec)

    def run_stage(self, context: Context) -> dict[str, Any]:
        dataset = self._dataset(self.spec, context, skip_if_empty=self.skip_if_empty)
        return self._run(context, building.prepare, dataset)


class AnalyzeOperator(BeamStageOperator):
    """
    Fit the spec's transform, with a Beam job for each phase of its analyzers. Encoding takes its output.

    :param dataset: The output of ``PrepareDatasetOperator``, or a spec, which this task then prepares itself.
    :param transform: Along with that output, the spec's transform. Only analyzers of your own need it.
    """

    stage = "analyze"
    template_fields: Sequence[str] = ("dataset", *BeamStageOperator.template_fields)

    def __init__(
        self, *, dataset: DatasetSpec | XComArg, transform: Callable[[Any], Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.dataset = dataset
        self.transform = transform
        self._start_from(dataset)

    def run_stage(self, context: Context) -> dict[str, Any]:
        transform = getattr(self.dataset, "transform", self.transform)
        return self._run(context, building.analyze, self._dataset(self.dataset, context), transform)


class DatasetPageLink(BaseOperatorLink):
    """Leads to the page of the version, or of its rejected build. Airflow 3 asks for it as the task ends."""

    name = "Dataset"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return getattr(operator, "_page", "")


class PublishDatasetOperator(StageOperator):
    """
    Write the TFDS metadata, make the version visible, emit its asset event, and clear the staging area.

    Returns the version's ``path``, ``name``, ``config`` and ``version``, the counts of its ``splits``, the
    number of ``bad_records``, and whether anything ``changed``. It goes by the spec's ``overwrite`` and
    ``checks`` as they are when it runs, so after a change to those it is the only task to clear.

    :param splits: The output of each split's ``FinalizeSplitOperator``.
    """

    stage = "publish"
    template_fields: Sequence[str] = ("splits",)
    operator_extra_links = (DatasetPageLink(),)
    _version_dir: Location | None = None

    def __init__(self, *, splits: Sequence[XComArg] | XComArg, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.splits = splits
        given: Any = self.on_success_callback or []
        self.on_success_callback = [_acknowledge, *(given if isinstance(given, list) else [given])]
        self._outlet = add_own_alias(self)

    def run_stage(self, context: Context) -> dict[str, Any]:
        outputs: Any = [self.splits] if isinstance(self.splits, dict) else self.splits
        settings = self.render_template(self._declared_for(outputs), context)
        by = self.dag_id, context["ti"].run_id, self.task_id
        try:
            version_dir, summary, event = self._run(context, publishing.publish, list(outputs), settings, by)
        except CheckFailedError:
            build = FinalizedSplit.from_xcom(next(iter(outputs))).build
            dataset = build.version_dir.parent
            has_config = dataset.name != build.dataset or dataset.parent.name == build.dataset
            self._page = page_of(dataset / f"{build.version_dir.name}{REJECTED}", has_config=has_config)
            raise
        self._version_dir = version_dir
        self._page = page_of(version_dir, has_config=summary["config"] is not None)
        if event:
            send_event(context, self._outlet, asset_at(version_dir.parent), event)
        # Airflow reads output["path"] from an XCom of that name.
        for key, value in summary.items():
            context["ti"].xcom_push(key=key, value=value)
        return summary

    def _declared_for(self, outputs: Sequence[Any]) -> Publishing | None:
        """Return what the spec says now, of the task that has started the build."""
        first = next(iter(outputs), None)
        task = self.dag.task_dict.get(FinalizedSplit.from_xcom(first).build.declared_by) if first else None
        # A mapped task has only its arguments.
        specs = [
            each for each in getattr(task, "partial_kwargs", {}).values() if isinstance(each, DatasetSpec)
        ]
        return Publishing.of(specs[0]) if specs else getattr(task, "_declared", None)


def _acknowledge(context: Context) -> None:
    """Once the task has succeeded, Airflow has its event."""
    if version_dir := getattr(context["task"], "_version_dir", None):
        run_in_full_install(Task(), publishing.acknowledge, version_dir)
