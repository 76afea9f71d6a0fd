"""Erasing rows as a task."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.operators.work import WorkOperator, airflow_errors, task_of
from airflow_tfrecord.provider.site_defaults import cache_dir_or_default, locate_dataset
from airflow_tfrecord.spec.templates import as_literal
from airflow_tfrecord.staging.names import ABANDONED_AFTER
from airflow_tfrecord.tasks import lifecycle

if TYPE_CHECKING:
    from airflow.sdk import Context


class EraseRowsOperator(WorkOperator):
    """
    Remove the rows with some values from all that is stored of a dataset.

    Returns ``num_examples``, and the number for each of the first hundred ``versions``.

    :param name: The dataset's name.
    :param column: A column, or a field such as ``"user/email"``.
    :param values: A list, a template or a task's output. Airflow does not store what they are rendered to.
    :param reason: Why, for the history.
    :param data_dir: The TFDS data directory. By default the site's.
    :param config: One config to erase from. By default each of them.
    :param cache_dir: A cache to clear, beside those that builds have noted. By default the site's.
    :param conn_id: The Connection for ``data_dir``.
    :param abandoned_after: How long a staging area has to be untouched not to count as a running build.
    :param dry_run: Only count.
    """

    stage = "erase"
    # Airflow stores and shows the rendered fields, so the values are not among them.
    template_fields: Sequence[str] = (
        "name",
        "column",
        "reason",
        "data_dir",
        "config",
        "cache_dir",
        "conn_id",
    )

    def __init__(
        self,
        *,
        name: str,
        column: str,
        values: Any,
        reason: str,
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
        self.column = column
        self.values = values
        self.reason = reason
        self.data_dir = data_dir
        self.config = config
        self.cache_dir = cache_dir
        self.conn_id = conn_id
        self.abandoned_after = abandoned_after
        # BaseOperator has a method named dry_run.
        self.is_dry_run = dry_run
        for each in values if isinstance(values, list | tuple) else [values]:
            for task, _ in getattr(each, "iter_references", tuple)():
                self.set_upstream(task)

    def execute(self, context: Context) -> dict[str, Any]:
        with airflow_errors():
            dataset = locate_dataset(self.name, self.config, self.data_dir, self.conn_id)
            rows = self.column, self._rendered_values(context)
            why = self.reason, task_of(context), self.abandoned_after, self.is_dry_run
            return self._run(
                context, lifecycle.erase, self.name, dataset, cache_dir_or_default(self.cache_dir), rows, why
            )

    def _rendered_values(self, context: Context) -> Any:
        values = self.render_template(self.values, context)
        if not isinstance(values, str) or not values.strip().startswith(("[", "(")):
            return values
        # Jinja makes text of a list.
        if not isinstance(listed := as_literal(values), list | tuple):
            raise InvalidSpecError("values looks like a list, and cannot be read as one.")
        return listed
