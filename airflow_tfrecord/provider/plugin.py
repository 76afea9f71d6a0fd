"""The macros, as ``macros.tfrecord.NAME()``, and the page. Airflow loads this in every process."""

import pkgutil
from datetime import UTC, date, datetime
from typing import Any

from airflow import __version__ as airflow_version
from jinja2 import pass_context
from packaging.version import Version

from airflow_tfrecord.provider.full_install import is_slim
from airflow_tfrecord.provider.page_login import PageLogin
from airflow_tfrecord.provider.page_urls import PAGE_PREFIX, airflow_path
from airflow_tfrecord.provider.sdk import AirflowPlugin


@pass_context
def run_time(context: Any) -> datetime:
    """Return the run's logical date in UTC or, if it has none, the time for which it was triggered."""
    run = context["dag_run"]
    return (run.logical_date or run.run_after).astimezone(UTC)


@pass_context
def daily_version(context: Any, day: date | None = None) -> str:
    """Return ``2026.1.5`` for a run of 5 January 2026."""
    day = day or run_time(context)
    return f"{day.year}.{day.month}.{day.day}"


@pass_context
def hourly_version(context: Any, moment: datetime | None = None) -> str:
    """Return ``2026.1.507`` for a run of 5 January 2026 at 07:00 UTC."""
    # In UTC, as a local hour comes twice when the clocks go back.
    moment = moment.astimezone(UTC) if moment else run_time(context)
    return f"{moment.year}.{moment.month}.{moment.day * 100 + moment.hour}"


@pass_context
def triggering_version(context: Any, name: str | None = None) -> str:
    """Return the folder of the version that started this run. ``name`` picks one of several datasets."""
    from airflow_tfrecord.provider.triggering import version_that_woke

    return version_that_woke(context, name)


class _Page:
    """Stands for the page's app, which only the API server ever has to import."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from starlette.responses import PlainTextResponse

        if is_slim():
            app = PlainTextResponse("This page needs the full airflow-tfrecord in the API server.", 501)
        else:
            app = pkgutil.resolve_name("airflow_tfrecord.ui.app:app")
        await app(scope, receive, send)


class TFRecordPlugin(AirflowPlugin):
    """Adds the macros and, in Airflow 3, the page."""

    name = "tfrecord"
    macros = [run_time, daily_version, hourly_version, triggering_version]  # noqa: RUF012
    fastapi_apps = [{"name": "TFRecord", "app": _Page(), "url_prefix": PAGE_PREFIX}]  # noqa: RUF012
    fastapi_root_middlewares = (
        [{"name": "TFRecord login", "middleware": PageLogin}]
        if Version(airflow_version).release < (3, 1, 1)
        else []
    )
    external_views = [  # noqa: RUF012
        {
            "name": "Datasets",
            "href": f"{airflow_path()}{PAGE_PREFIX}/",
            "destination": "nav",
            "url_route": "tfrecord",
            "nav_top_level": True,
        }
    ]
