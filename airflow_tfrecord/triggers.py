"""Waiting for a version without holding a worker."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_tfrecord.catalog.versions import is_complete, latest_in
from airflow_tfrecord.errors import DatasetError
from airflow_tfrecord.hooks import use_connections
from airflow_tfrecord.storage.checked import FORMAT
from airflow_tfrecord.storage.location import Location

log = logging.getLogger(__name__)


class DatasetVersionTrigger(BaseTrigger):
    """Fires once the dataset at ``url`` has the version or, without one, any version."""

    def __init__(self, *, url: str, conn_id: str | None, version: str | None, interval: float) -> None:
        super().__init__()
        self.url = url
        self.conn_id = conn_id
        self.version = version
        self.interval = interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {
            "url": self.url,
            "conn_id": self.conn_id,
            "version": self.version,
            "interval": self.interval,
        }
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            while not (path := await asyncio.to_thread(self.look)):
                await asyncio.sleep(self.interval)
            yield TriggerEvent({"format": FORMAT, "path": path})
        except DatasetError as error:
            yield TriggerEvent({"format": FORMAT, "error": str(error)})

    def look(self) -> str | None:
        """Return the version's folder if it is complete. An outage only makes the wait longer."""
        use_connections()
        dataset = Location(self.url, self.conn_id)
        try:
            found = dataset / self.version if self.version else latest_in(dataset)
            return found.url if found and is_complete(found) else None
        except DatasetError as error:
            if not error.retryable:
                raise
            log.warning("%s", error)
            return None
