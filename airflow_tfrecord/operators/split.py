"""The operators that build one split."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.operators.base import StageOperator
from airflow_tfrecord.operators.jobs import BeamStageOperator
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.tasks import building

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg


class EncodeSplitOperator(BeamStageOperator):
    """
    Encode a split into sorted runs with a Beam job, and check its keys.

    Returns the ``bucket_lengths`` and the ``total_size`` of the examples.

    :param dataset: The output of the prepare or analyze task, or a spec, for which this one does their work.
    :param split: The name of the split.
    :param skip_if_empty: With a spec, skip instead of failing if a source has no files or no rows.
    """

    stage = "encode"
    template_fields: Sequence[str] = ("dataset", "split", *BeamStageOperator.template_fields)

    def __init__(
        self, *, dataset: DatasetSpec | XComArg, split: str, skip_if_empty: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.dataset = dataset
        self.split = split
        self.skip_if_empty = skip_if_empty
        self._start_from(dataset)

    def run_stage(self, context: Context) -> dict[str, Any]:
        dataset = self._dataset(self.dataset, context, skip_if_empty=self.skip_if_empty)
        return self._run(context, building.encode, dataset, self.split)


class ShardPlanOperator(StageOperator):
    """
    Decide how many shards a split has, and which parts of which buckets each one holds.

    :param encoded: The output of ``EncodeSplitOperator``.
    """

    stage = "plan"
    template_fields: Sequence[str] = ("encoded",)

    def __init__(self, *, encoded: XComArg, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoded = encoded

    def run_stage(self, context: Context) -> dict[str, Any]:
        return self._run(context, building.plan, self.encoded)


class WriteShardsOperator(BeamStageOperator):
    """
    Write a split's shards to the staging area with a Beam job. A retry keeps those that were finished.

    :param plan: The output of ``ShardPlanOperator``.
    """

    stage = "write"
    template_fields: Sequence[str] = ("plan", *BeamStageOperator.template_fields)

    def __init__(self, *, plan: XComArg, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan = plan

    def run_stage(self, context: Context) -> dict[str, Any]:
        return self._run(context, building.write, self.plan)


class FinalizeSplitOperator(StageOperator):
    """
    Check a split's shards against its plan and their checksums.

    Returns its ``SplitInfo`` as JSON: ``name``, ``shard_lengths``, ``num_bytes`` and ``filepath_template``.

    :param written: The output of ``WriteShardsOperator``.
    """

    stage = "finalize"
    template_fields: Sequence[str] = ("written",)

    def __init__(self, *, written: XComArg, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.written = written

    def run_stage(self, context: Context) -> dict[str, Any]:
        return self._run(context, building.finalize, self.written)
