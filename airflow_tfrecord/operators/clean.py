"""Retention as a task."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.operators.work import WorkOperator, airflow_errors
from airflow_tfrecord.provider.site_defaults import cache_dir_or_default, locate_dataset
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.names import ABANDONED_AFTER
from airflow_tfrecord.tasks import lifecycle

if TYPE_CHECKING:
    from airflow.sdk import Context


class CleanDatasetOperator(WorkOperator):
    """
    Remove a dataset's old versions, abandoned staging areas and unused cache entries.

    Returns the first hundred ``versions`` that it removed, ``num_versions``, and the ``num_bytes`` freed.
    A version that has an alias or a hold stays, and the first hundred of those are returned as ``in_use``.

    :param name: The dataset's name.
    :param keep: How many of the highest versions to keep. By default all.
    :param data_dir: The TFDS data directory. By default the site's.
    :param config: One config to clean. By default each of them.
    :param cache_dir: The cache to clean. By default the site's, and with ``False`` none.
    :param conn_id: The Connection for ``data_dir``.
    :param abandoned_after: How long a staging area has to be untouched before it is removed.
    :param dry_run: Only log what would be removed.
    """

    stage = "clean"
    template_fields: Sequence[str] = ("name", "data_dir", "config", "cache_dir", "conn_id")
    _with_configs = True

    def __init__(
        self,
        *,
        name: str,
        keep: int | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        config: str | None = None,
        cache_dir: str | os.PathLike[str] | Literal[False] | None = None,
        conn_id: str | None = None,
        abandoned_after: timedelta = ABANDONED_AFTER,
        dry_run: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.name = name
        self.keep = keep
        self.data_dir = data_dir
        self.config = config
        self.cache_dir = cache_dir
        self.conn_id = conn_id
        self.abandoned_after = abandoned_after
        # BaseOperator has a method named dry_run.
        self.is_dry_run = dry_run

    def execute(self, context: Context) -> dict[str, Any]:
        with airflow_errors():
            dataset = locate_dataset(self.name, self.config, self.data_dir, self.conn_id)
            cache = DatasetCache.of(cache_dir_or_default(self.cache_dir), self.name, dataset)
            cleaning = Cleaning(self.keep, self.abandoned_after, self.is_dry_run, self._with_configs)
            return self._run(context, lifecycle.clean, self.name, dataset, cache, cleaning)
