"""Waiting for a version."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.operators.work import airflow_errors, task_of
from airflow_tfrecord.provider.sdk import AirflowFailException, BaseSensorOperator, conf
from airflow_tfrecord.provider.site_defaults import locate_dataset
from airflow_tfrecord.spec.dataset import check_version
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.triggers import DatasetVersionTrigger

if TYPE_CHECKING:
    from airflow.sdk import Context

__all__ = ["DatasetVersionSensor"]

_LONGEST_HOLD = timedelta(days=3653)


class DatasetVersionSensor(BaseSensorOperator):
    """
    Wait until a version is published in full, and return its folder.

    :param name: The dataset's name.
    :param version: The version. Without one, the highest complete version, as soon as there is any.
    :param alias: Instead, the version that this alias points at, as soon as it points at any.
    :param hold: For how long to keep that version from retention, overwriting and withdrawal.
    :param data_dir: The TFDS data directory. By default the site's.
    :param config: The dataset's config, if it has one.
    :param conn_id: The Connection for ``data_dir``.
    :param deferrable: Wait in the triggerer, without holding a worker.
    """

    template_fields: Sequence[str] = ("name", "version", "alias", "data_dir", "config", "conn_id")

    def __init__(
        self,
        *,
        name: str,
        version: str | None = None,
        alias: str | None = None,
        hold: timedelta | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        config: str | None = None,
        conn_id: str | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if version is not None and alias is not None:
            raise InvalidSpecError("Give version or alias, not both.")
        if hold is not None and (not isinstance(hold, timedelta) or not timedelta() < hold <= _LONGEST_HOLD):
            raise InvalidSpecError(f"hold must be a timedelta above 0 and up to ten years, not {hold!r}.")
        self.name = name
        self.alias = alias
        self.hold = hold
        self.version = version
        self.data_dir = data_dir
        self.config = config
        self.conn_id = conn_id
        self.deferrable = deferrable

    def poke(self, context: Context) -> bool:
        with airflow_errors():
            self._path = self._trigger().look()
            return self._path is not None and self._is_held(self._path, context)

    def execute(self, context: Context) -> str | None:
        if not self.deferrable:
            super().execute(context)
        elif not self.poke(context):
            self.defer(
                trigger=self._trigger(),
                method_name="execute_complete",
                timeout=timedelta(seconds=self.timeout),
            )
        return self._path

    def execute_complete(self, context: Context, event: dict[str, Any]) -> str | None:
        """Go on once the trigger has fired."""
        if "error" in event:
            raise AirflowFailException(event["error"])
        with airflow_errors():
            is_held = self._is_held(event["path"], context)
        return event["path"] if is_held else self.execute(context)

    def _is_held(self, path: str, context: Context) -> bool:
        """Take the hold, if one is wanted. The version may have gone since it was found."""
        return self.hold is None or hold(Location(path, self._trigger().conn_id), self.hold, task_of(context))

    def _trigger(self) -> DatasetVersionTrigger:
        dataset = locate_dataset(self.name, self.config, self.data_dir, self.conn_id)
        if self.version is not None:
            check_version(str(self.version))
        return DatasetVersionTrigger(
            url=dataset.url,
            conn_id=dataset.conn_id,
            version=self.version,
            interval=self.poke_interval,
            alias=self.alias,
        )
