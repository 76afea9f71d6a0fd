"""Sending an event to an asset that is known only once the task runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow_tfrecord.provider.sdk import Asset, AssetAlias, BaseOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


def add_own_alias(task: BaseOperator) -> str:
    """
    Give a task an asset alias among its outlets, and return its name.

    An asset there would get an event whenever the task succeeds, and an alias gets one only on request.
    Airflow's graph joins all DAGs that share an alias, so each task has its own.
    """
    # Airflow takes only ASCII.
    name = f"airflow-tfrecord:{quote(task.dag_id)}/{quote(task.task_id)}"
    task.outlets = [*task.outlets, AssetAlias(name)]
    return name


def send_event(context: Context, alias: str, asset: Asset, extra: dict[str, Any]) -> None:
    """Send an event through a task's own alias."""
    context["outlet_events"][AssetAlias(alias)].add(asset, extra=extra)
