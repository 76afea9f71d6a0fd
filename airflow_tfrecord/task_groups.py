"""A whole build as one task group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import TaskGroup

from airflow_tfrecord import operators

if TYPE_CHECKING:
    from airflow.sdk import XComArg

    from airflow_tfrecord.spec import DatasetSpec

__all__ = ["BuildDatasetGroup"]


class BuildDatasetGroup(TaskGroup):
    """
    The tasks of a build: ``prepare``, then ``encode``, ``plan``, ``write`` and ``finalize`` in a group for
    each split, then ``publish``.

    :param spec: What to build. Its strings are templated.
    :param kwargs: Passed to ``TaskGroup``. Set ``retries`` and the like in ``default_args``.
    """  # noqa: D205

    def __init__(self, *, group_id: str, spec: DatasetSpec, **kwargs: Any) -> None:
        super().__init__(group_id=group_id, **kwargs)
        with self:
            prepare = operators.PrepareDatasetOperator(task_id="prepare", spec=spec)
            splits = [_build_split(prepare.output, split) for split in spec.split_names]
            self._publish = operators.PublishDatasetOperator(task_id="publish", splits=splits)

    @property
    def output(self) -> XComArg:
        """What the publish task returns: the version's ``path``, ``version`` and ``splits``."""
        return self._publish.output


def _build_split(dataset: XComArg, split: str) -> XComArg:
    # A group cannot share its id with a task beside it.
    with TaskGroup(group_id=f"{split}_split" if split in ("prepare", "publish") else split):
        encode = operators.EncodeSplitOperator(task_id="encode", dataset=dataset, split=split)
        plan = operators.ShardPlanOperator(task_id="plan", encoded=encode.output)
        write = operators.WriteShardsOperator(task_id="write", plan=plan.output)
        return operators.FinalizeSplitOperator(task_id="finalize", written=write.output).output
