"""A whole build as one task group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow_tfrecord import operators
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.sdk import TaskGroup
from airflow_tfrecord.stages.order import STAGES

if TYPE_CHECKING:
    from airflow.sdk import XComArg

    from airflow_tfrecord.spec.dataset import DatasetSpec

__all__ = ["BuildDatasetGroup"]

_BEAM_STAGES = ("prepare", "analyze", "encode", "write")


class BuildDatasetGroup(TaskGroup):
    """
    The tasks of a build: ``prepare``, ``analyze`` if there is a transform, then ``encode``, ``plan``,
    ``write`` and ``finalize`` in a group for each split, then ``publish``.

    :param spec: What to build. Its strings are templated.
    :param skip_if_empty: Skip the build, instead of failing, if a source has no files or no rows.
    :param deferrable: Free the worker slots while jobs run on Dataflow. By default as Airflow's config says.
    :param stage_args: For any of the stages, arguments for its operators, such as ``pool`` or ``queue``.
    :param kwargs: Passed to ``TaskGroup``. Set ``retries`` and the like in ``default_args``.
    """  # noqa: D205

    def __init__(
        self,
        *,
        group_id: str,
        spec: DatasetSpec,
        skip_if_empty: bool = False,
        deferrable: bool | None = None,
        stage_args: Mapping[str, Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        stage_args = stage_args or {}
        for stage in stage_args.keys() - STAGES:
            raise InvalidSpecError(f'stage_args names "{stage}", but the stages are: {", ".join(STAGES)}.')
        super().__init__(group_id=group_id, **kwargs)
        args = {stage: {"task_id": stage, **stage_args.get(stage, {})} for stage in STAGES}
        for stage in _BEAM_STAGES if deferrable is not None else ():
            args[stage].setdefault("deferrable", deferrable)
        with self:
            prepare = operators.PrepareDatasetOperator(
                spec=spec, skip_if_empty=skip_if_empty, **args["prepare"]
            )
            dataset, beside = prepare.output, ("prepare", "publish", *["analyze"] * bool(spec.transform))
            if spec.transform:
                dataset = operators.AnalyzeOperator(
                    dataset=dataset, transform=spec.transform, **args["analyze"]
                ).output
            encodes, splits = zip(
                *(_build_split(dataset, n, args, beside) for n in spec.split_names), strict=True
            )
            if spec.source is not None:
                # The first encodes the one source for all splits, and the others find that work done.
                encodes[0].set_downstream(encodes[1:])
            self._publish = operators.PublishDatasetOperator(splits=list(splits), **args["publish"])

    @property
    def output(self) -> Any:
        """The ``XComArg`` of what publish returns. Pick a part of it as in ``output["path"]``."""
        return self._publish.output


def _build_split(
    dataset: XComArg, split: str, args: Mapping[str, Mapping[str, Any]], beside: tuple[str, ...]
) -> tuple[operators.EncodeSplitOperator, XComArg]:
    # A group cannot share its id with a task beside it.
    with TaskGroup(group_id=f"{split}_split" if split in beside else split):
        encode = operators.EncodeSplitOperator(dataset=dataset, split=split, **args["encode"])
        plan = operators.ShardPlanOperator(encoded=encode.output, **args["plan"])
        write = operators.WriteShardsOperator(plan=plan.output, **args["write"])
        return encode, operators.FinalizeSplitOperator(written=write.output, **args["finalize"]).output
