"""Promotion as a task."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.assets import asset_at
from airflow_tfrecord.catalog.lifecycle import check_alias
from airflow_tfrecord.catalog.versions import version_at
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.operators.events import add_own_alias, send_event
from airflow_tfrecord.operators.work import WorkOperator, airflow_errors, task_of
from airflow_tfrecord.provider.site_defaults import connection_for
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.tasks import lifecycle

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg


class PromoteDatasetOperator(WorkOperator):
    """
    Point an alias at a version that is whole, and send an event to the alias's asset.

    Returns the ``path``, the ``version``, the ``alias``, the ``previous`` version, and if it ``changed``.

    :param path: The version's folder.
    :param alias: A name such as ``"production"``.
    :param rollback: Move the alias even to a lower version. By default it stays, so that a backfill
        leaves it alone. It may be a template.
    :param conn_id: The Connection for ``path``. By default the site's.
    """

    stage = "promote"
    template_fields: Sequence[str] = ("path", "alias", "rollback", "conn_id")

    def __init__(
        self,
        *,
        path: str | os.PathLike[str] | XComArg,
        alias: str,
        rollback: bool | str = False,
        conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not is_template(alias):
            check_alias(alias)
        self.path = path
        self.alias = alias
        self.rollback = rollback
        self.conn_id = conn_id
        self._outlet = add_own_alias(self)

    def execute(self, context: Context) -> dict[str, Any]:
        path: Any = self.path
        with airflow_errors():
            version_dir = version_at(path, connection_for(path or "", self.conn_id))
            if (rollback := str(self.rollback).lower()) not in ("true", "false"):
                raise InvalidSpecError(f"rollback must be True or False, not {self.rollback!r}.")
            result = self._run(
                context, lifecycle.promote, version_dir, self.alias, task_of(context), rollback == "true"
            )
        if result["changed"]:
            extra = {name: value for name, value in result.items() if name != "changed"}
            send_event(context, self._outlet, asset_at(version_dir.parent, self.alias), extra)
        return result
