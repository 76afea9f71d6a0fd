"""The operator that writes plain TFRecord files."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.operators.jobs import BeamStageOperator, start_of
from airflow_tfrecord.provider.site_defaults import data_dir_and_connection, site_number
from airflow_tfrecord.spec.export import ExportSpec
from airflow_tfrecord.spec.templates import as_literal
from airflow_tfrecord.tasks import publishing

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Mapping

    from airflow.sdk import Context

    from airflow_tfrecord.sources.base import Source


class ExportTFRecordOperator(BeamStageOperator):
    """
    Write a source as plain TFRecord files. A retry keeps the work that was finished.

    It takes the arguments of ``airflow_tfrecord.export``, whose strings are templated. It returns the fields
    of a ``SplitInfo``, the ``path``, the number of ``bad_records``, and whether anything ``changed``.

    :param skip_if_empty: Skip instead of failing if the source has no files or no rows.
    """

    stage = "export"
    template_fields: Sequence[str] = (
        "output_dir",
        *(name for name in ExportSpec.templated_fields if name != "output"),
        *BeamStageOperator.template_fields,
    )

    def __init__(
        self,
        *,
        source: Source,
        output: str | os.PathLike[str],
        prefix: str | None = None,
        shard_name_template: str | None = None,
        suffix: str | None = None,
        shard_name: Callable[[int, int], str] | None = None,
        num_shards: int = 0,
        compression: str | None = None,
        shuffle: bool = False,
        index: bool = False,
        feature_lists: Sequence[str] = (),
        payload_column: str | None = None,
        temp_directory: str | os.PathLike[str] | None = None,
        features: Mapping[str, Any] | None = None,
        fill: Mapping[str, Any] | None = None,
        max_bad_records: int = 0,
        accept: Sequence[str] = (),
        overwrite: bool | str = False,
        conn_id: str | None = None,
        workers: int | None = None,
        worker_memory: int | None = None,
        skip_if_empty: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        # BaseOperator has an `output` of its own: the reference to this task's result.
        self.output_dir = output
        self.prefix = prefix
        self.shard_name_template = shard_name_template
        self.suffix = suffix
        self.shard_name = shard_name
        self.num_shards = num_shards
        self.compression = compression
        self.shuffle = shuffle
        self.index = index
        self.feature_lists = feature_lists
        self.payload_column = payload_column
        self.temp_directory = temp_directory
        self.features = features or {}
        self.fill = fill or {}
        self.max_bad_records = max_bad_records
        self.accept = accept
        self.overwrite = overwrite
        self.conn_id = conn_id
        self.workers = workers
        self.worker_memory = worker_memory
        self.skip_if_empty = skip_if_empty
        self._follow_tasks_in(source)

    def run_stage(self, context: Context) -> dict[str, Any]:
        return self._run(
            context, publishing.export, self._spec(context), start_of(context, self.skip_if_empty)
        )

    def _spec(self, context: Context) -> ExportSpec:
        names = {item.name for item in dataclasses.fields(ExportSpec)} - {"output", "runner", "beam_options"}
        settings = {name: getattr(self, name) for name in names}
        if not self._is_rendered:
            settings["source"] = self.render_template(self.source, context)
        settings["overwrite"] = as_literal(self.overwrite)
        settings["output"], settings["conn_id"] = data_dir_and_connection(self.output_dir, self.conn_id)
        for name in ("workers", "worker_memory"):
            settings[name] = settings[name] or site_number(name)
        return ExportSpec(**settings)

    def _runs(self, stage: str) -> bool:
        return True
