"""A file's ``dag`` section, and the DAG and the tasks that it stands for."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec

from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.commit.cleaning import check_keep
from airflow_tfrecord.dag_factory.arguments import arguments_of, duration, listed, merged, with_alerts
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.operators import CleanDatasetOperator, PromoteDatasetOperator
from airflow_tfrecord.provider.sdk import DAG, Asset, BaseOperator
from airflow_tfrecord.sensors import DatasetVersionSensor
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.task_groups import BuildDatasetGroup
from airflow_tfrecord.yaml_spec import at, imported, path_from, typed

_OF_TASKS = ("stage_args", "skip_if_empty", "wait_for", "promote", "retention")


class _Fields(msgspec.Struct, forbid_unknown_fields=True):
    dag_id: str | None = None
    schedule: str | float | list[Any] | dict[str, Any] | None = None
    start_date: date | None = None
    end_date: date | None = None
    catchup: bool | None = None
    max_active_runs: int | None = None
    dagrun_timeout: Any = None
    on_failure_callback: Any = None
    on_success_callback: Any = None
    tags: list[str] | None = None
    params: dict[str, Any] | None = None
    default_args: dict[str, Any] | None = None
    stage_args: dict[str, dict[str, Any]] = {}
    skip_if_empty: bool = False
    wait_for: dict[str, Any] | list[dict[str, Any]] = []
    promote: str | dict[str, Any] | None = None
    retention: dict[str, Any] | None = None


class Section:
    """The section of a file whose fields are the ``document``."""

    def __init__(self, document: Mapping[str, Any], path: Path) -> None:
        self._written = document.get("dag") or {}
        self._fields: _Fields = typed(self._written, _Fields)
        self._folder = path.absolute().parent
        self._storage = {name: document[name] for name in ("data_dir", "conn_id") if document.get(name)}

    def dag_arguments(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Put what it says of the DAG over the platform's arguments."""
        own = arguments_of({n: getattr(self._fields, n) for n in self._written if n not in _OF_TASKS})
        for name in own.keys() & {"start_date", "end_date"}:
            own[name] = own[name] and datetime.combine(own[name], datetime.min.time(), UTC)
        with at("default_args"):
            for_tasks = arguments_of(own.get("default_args") or {})
            own["default_args"] = merged(defaults.get("default_args") or {}, for_tasks)
        if own.get("schedule") is not None:
            with at("schedule"):
                own["schedule"] = self._schedule(own["schedule"])
        return merged(defaults, own)

    def add_tasks(self, dag: DAG, spec: DatasetSpec) -> None:
        """Add the sensors, the build, the promotion and the retention, in that order."""
        fields = self._fields

        def arguments(written: Any) -> dict[str, Any]:
            return with_alerts(dag.default_args, arguments_of(written))

        with at("stage_args"):
            stage_args = {stage: arguments(written) for stage, written in fields.stage_args.items()}
        with dag:
            built = BuildDatasetGroup(
                group_id="build", spec=spec, stage_args=stage_args, skip_if_empty=fields.skip_if_empty
            )
            last: Any = built
            for number, written in enumerate(listed(fields.wait_for), 1):
                with at("wait_for"):
                    self._sensor({"task_id": f"wait_{number}"} | arguments(written)) >> built
            if fields.promote is not None:
                with at("promote"):
                    given = {"alias": fields.promote} if isinstance(fields.promote, str) else fields.promote
                    own: dict[str, Any] = {"task_id": "promote", "conn_id": _connection_of(spec)}
                    own |= arguments(given)
                    last = PromoteDatasetOperator(path=built.output["path"], **own)
            if fields.retention is not None:
                with at("retention"):
                    check_keep(fields.retention.get("keep"))
                    of_spec = ("name", "config", "data_dir", "cache_dir", "conn_id")
                    own = {"task_id": "clean"} | arguments(fields.retention)
                    clean = CleanDatasetOperator(**{name: getattr(spec, name) for name in of_spec}, **own)
                    # The dataset's configs are not this file's, and may be another team's.
                    clean._with_configs = False
                    last >> clean

    def _sensor(self, arguments: dict[str, Any]) -> BaseOperator:
        if "kind" not in arguments:
            return DatasetVersionSensor(**self._located(arguments))
        kind = imported(name := arguments.pop("kind"))
        if not (isinstance(kind, type) and issubclass(kind, BaseOperator)):
            raise InvalidSpecError(f'The kind "{name}" is not a sensor or an operator.')
        return kind(**arguments)

    def _schedule(self, written: Any) -> Any:
        if isinstance(written, float):
            return duration(written)
        if isinstance(written, str) and "://" not in written:
            with suppress(InvalidSpecError):
                return duration(written)
            return written
        return self._assets(written)

    def _assets(self, written: Any) -> Any:
        if isinstance(written, str):
            return Asset(written)
        if isinstance(written, dict) and written.keys() != {"any"}:
            return dataset_asset(**{n: v for n, v in self._located(written).items() if n != "conn_id"})
        join, each = (operator.or_, written["any"]) if isinstance(written, dict) else (operator.and_, written)
        if not typed(each, list[str | list[Any] | dict[str, Any]]):
            raise InvalidSpecError("The list of assets is empty.")
        return reduce(join, map(self._assets, each))

    def _located(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Look for another dataset beside the file's own, unless its data dir is given."""
        located = arguments if "data_dir" in arguments else self._storage | arguments
        return located | {
            name: path_from(self._folder, located[name]) for name in located.keys() & {"data_dir"}
        }


def _connection_of(spec: DatasetSpec) -> str | None:
    """A data dir's URL may name its Connection, and the path that the build returns does not."""
    # Only up to the bucket, as the rest may be any template.
    bucket = "/".join(str(spec.data_dir).split("/")[:3])
    return spec.conn_id or (Location.parse(bucket).conn_id if "://" in bucket else None)
