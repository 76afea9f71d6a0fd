"""
Airflow's classes, wherever the installed Airflow keeps them. Each is imported when it is first asked for.

The compat provider knows where they are. But the official constraints of Airflow 2.11 to 3.1 pin a release
of it that does not, so the places that they have in those are listed here.
"""

from contextlib import suppress
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import (
        DAG as DAG,
        AirflowFailException as AirflowFailException,
        AirflowNotFoundException as AirflowNotFoundException,
        AirflowPlugin as AirflowPlugin,
        AirflowSkipException as AirflowSkipException,
        Asset as Asset,
        AssetAlias as AssetAlias,
        BaseHook as BaseHook,
        BaseOperator as BaseOperator,
        BaseOperatorLink as BaseOperatorLink,
        BaseSensorOperator as BaseSensorOperator,
        Stats as Stats,
        TaskDeferred as TaskDeferred,
        TaskGroup as TaskGroup,
        XCom as XCom,
        XComArg as XComArg,
        conf as conf,
    )  # isort: skip

_OLDER_PLACES = {
    "AirflowFailException": "airflow.exceptions:AirflowFailException",
    "AirflowNotFoundException": "airflow.exceptions:AirflowNotFoundException",
    "AirflowPlugin": "airflow.plugins_manager:AirflowPlugin",
    "AirflowSkipException": "airflow.exceptions:AirflowSkipException",
    "Asset": "airflow.datasets:Dataset",
    "AssetAlias": "airflow.datasets:DatasetAlias",
    "BaseHook": "airflow.hooks.base:BaseHook",
    "BaseOperator": "airflow.models.baseoperator:BaseOperator",
    "BaseOperatorLink": "airflow.models.baseoperatorlink:BaseOperatorLink",
    "BaseSensorOperator": "airflow.sensors.base:BaseSensorOperator",
    "DAG": "airflow.models.dag:DAG",
    "Stats": "airflow.stats:Stats",
    "TaskDeferred": "airflow.exceptions:TaskDeferred",
    "TaskGroup": "airflow.utils.task_group:TaskGroup",
    "XCom": "airflow.models:XCom",
    "XComArg": "airflow.models.xcom_arg:XComArg",
    "conf": "airflow.configuration:conf",
}


def _find(name: str) -> Any:
    if name not in _OLDER_PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for module in ("airflow.providers.common.compat.sdk", "airflow.sdk"):
        with suppress(ImportError, AttributeError):
            return resolve_name(f"{module}:{name}")
    return resolve_name(_OLDER_PLACES[name])


if not TYPE_CHECKING:
    __getattr__ = _find
