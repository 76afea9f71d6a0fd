"""A DAG for each YAML spec in a folder."""

import os
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.sdk import DAG
from airflow_tfrecord.task_groups import BuildDatasetGroup
from airflow_tfrecord.yaml_spec import at, read_yaml, typed

__all__ = ["dags_from_folder"]


class _DagSection(msgspec.Struct, forbid_unknown_fields=True):
    """The ``dag`` section of a file. What it leaves out comes from the call."""

    dag_id: str | None = None
    schedule: str | None = None
    start_date: date | None = None
    end_date: date | None = None
    catchup: bool | None = None
    max_active_runs: int | None = None
    tags: list[str] | None = None
    params: dict[str, Any] | None = None
    default_args: dict[str, Any] | None = None
    stage_args: dict[str, dict[str, Any]] = {}
    skip_if_empty: bool = False


def dags_from_folder(folder: str | os.PathLike[str], **dag_args: Any) -> list[DAG]:
    """
    Define a DAG for each ``.yaml`` or ``.yml`` file in a folder, named after the file.

    :param dag_args: Arguments for every ``DAG``, which a file's ``dag`` section overrules.
    """
    paths = sorted(path for path in Path(folder).glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))
    if not paths:
        raise InvalidSpecError(f"{folder} holds no .yaml or .yml file.")
    return [_dag(path, dag_args) for path in paths]


def _dag(path: Path, defaults: dict[str, Any]) -> DAG:
    spec, section = read_yaml(path)
    with at(f"{path}: dag"):
        given = msgspec.structs.asdict(typed(section, _DagSection))
        group = {name: given.pop(name) for name in ("stage_args", "skip_if_empty")}
        for name in ("start_date", "end_date"):
            given[name] = given[name] and datetime.combine(given[name], datetime.min.time(), UTC)
        arguments = {"dag_id": path.stem, "schedule": None, "catchup": False, **defaults}
        arguments |= {name: value for name, value in given.items() if name in section}
        try:
            with DAG(**arguments) as dag:
                BuildDatasetGroup(group_id="build", spec=spec, **group)
        except (TypeError, ValueError) as error:
            raise InvalidSpecError(str(error)) from None
    return dag
