"""The operators that begin and end a build, for all splits together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.operators.base import StageOperator

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from airflow_tfrecord.spec import DatasetSpec


class PrepareDatasetOperator(StageOperator):
    """
    Pin the input, and settle one schema for all splits.

    :param spec: What to build. Its strings are templated.
    """

    stage = "prepare"
    template_fields: Sequence[str] = ("spec",)

    def __init__(self, *, spec: DatasetSpec, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self._follow_tasks_in(spec)

    def run_stage(self, context: Context) -> dict[str, Any]:
        with self._start_engine(self.spec.workers) as engine:
            return self._prepare(self.spec, engine, context).to_xcom()


class PublishDatasetOperator(StageOperator):
    """
    Write the TFDS metadata, make the version visible, and clear the staging area.

    Returns the version's ``path``, ``name``, ``config`` and ``version``, the counts of its ``splits``, the
    number of ``bad_records``, and whether anything ``changed``.

    :param splits: The output of each split's ``FinalizeSplitOperator``.
    """

    stage = "publish"
    template_fields: Sequence[str] = ("splits",)

    def __init__(self, *, splits: Sequence[XComArg] | XComArg, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.splits = splits

    def run_stage(self, context: Context) -> dict[str, Any]:
        from airflow_tfrecord.stages.publish import publish_dataset
        from airflow_tfrecord.stages.results import FinalizedSplit
        from airflow_tfrecord.stages.summary import summary_lines, summary_xcom

        outputs: Any = [self.splits] if isinstance(self.splits, dict) else self.splits
        published = publish_dataset([FinalizedSplit.from_xcom(output) for output in outputs])
        for line in summary_lines(published):
            self.log.info("%s", line)
        return summary_xcom(published)
