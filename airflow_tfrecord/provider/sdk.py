"""
Airflow's classes, wherever the installed Airflow keeps them. Each is imported when it is first asked for.

The compat provider knows where they are. But the official constraints of Airflow 2.11 to 3.1 pin a release
of it that does not, so the places that they have in those are listed here.
"""

from contextlib import suppress
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import DAG as DAG
    from airflow.providers.common.compat.sdk import AirflowFailException as AirflowFailException
    from airflow.providers.common.compat.sdk import AirflowNotFoundException as AirflowNotFoundException
    from airflow.providers.common.compat.sdk import AirflowPlugin as AirflowPlugin
    from airflow.providers.common.compat.sdk import AirflowSkipException as AirflowSkipException
    from airflow.providers.common.compat.sdk import Asset as Asset
    from airflow.providers.common.compat.sdk import AssetAlias as AssetAlias
    from airflow.providers.common.compat.sdk import BaseHook as BaseHook
    from airflow.providers.common.compat.sdk import BaseOperator as BaseOperator
    from airflow.providers.common.compat.sdk import BaseOperatorLink as BaseOperatorLink
    from airflow.providers.common.compat.sdk import BaseSensorOperator as BaseSensorOperator
    from airflow.providers.common.compat.sdk import Stats as Stats
    from airflow.providers.common.compat.sdk import TaskDeferred as TaskDeferred
    from airflow.providers.common.compat.sdk import TaskGroup as TaskGroup
    from airflow.providers.common.compat.sdk import Variable as Variable
    from airflow.providers.common.compat.sdk import XCom as XCom
    from airflow.providers.common.compat.sdk import XComArg as XComArg
    from airflow.providers.common.compat.sdk import conf as conf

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
    "Variable": "airflow.models.variable:Variable",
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
