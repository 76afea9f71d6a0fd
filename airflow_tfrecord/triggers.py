"""Waiting for a version, or for a job, without holding a worker."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import msgspec
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_tfrecord.catalog.versions import aliased_in, is_complete, latest_in
from airflow_tfrecord.engine.remote.dataflow_job import DataflowJob
from airflow_tfrecord.errors import DatasetError, UnknownConnectionError
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.storage.checked import FORMAT
from airflow_tfrecord.storage.location import Location

log = logging.getLogger(__name__)

T = TypeVar("T")


class DatasetVersionTrigger(BaseTrigger):
    """Fires once the dataset at ``url`` has the version, or the alias, or with neither any version."""

    def __init__(
        self, *, url: str, conn_id: str | None, version: str | None, interval: float, alias: str | None = None
    ) -> None:
        super().__init__()
        self.url = url
        self.conn_id = conn_id
        self.version = version
        self.alias = alias
        self.interval = interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {
            "url": self.url,
            "conn_id": self.conn_id,
            "version": self.version,
            "interval": self.interval,
            "alias": self.alias,
        }
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            # The sensor has used the Connection before it deferred.
            while not (path := await _in_thread(lambda: self.look(has_connection=True))):
                await asyncio.sleep(self.interval)
            yield TriggerEvent({"format": FORMAT, "path": path})
        except DatasetError as error:
            yield TriggerEvent({"format": FORMAT, "error": str(error)})

    def look(self, *, has_connection: bool = False) -> str | None:
        """Return the version's folder if it is complete. An outage only makes the wait longer."""
        use_connections()
        dataset = Location(self.url, self.conn_id)
        try:
            if self.alias is not None:
                found = aliased_in(dataset, self.alias)
            else:
                found = dataset / self.version if self.version else latest_in(dataset)
            return found.url if found and is_complete(found) else None
        except DatasetError as error:
            if not error.retryable or (isinstance(error, UnknownConnectionError) and not has_connection):
                raise
            log.warning("%s", error)
            return None


class DataflowJobTrigger(BaseTrigger):
    """
    Fires once a Dataflow job has ended, and cancels it if its task is killed first.

    The Google provider's triggers give up at the first failed request, and leave the job running on a kill.
    """

    def __init__(self, *, job: dict[str, Any], interval: float = 10) -> None:
        super().__init__()
        self.job = job
        self.interval = interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"job": self.job, "interval": self.interval}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        event = {"format": FORMAT, "job_id": self.job["id"]}
        while True:
            try:
                if await _in_thread(self._job().has_ended):
                    break
            except DatasetError as error:
                if not error.retryable:
                    # The task then waits for the job itself, or fails with the same error.
                    event["error"] = str(error)
                    break
                log.warning("%s", error)
            await asyncio.sleep(self.interval)
        yield TriggerEvent(event)

    async def on_kill(self) -> None:
        await _in_thread(self._job().cancel)

    def _job(self) -> DataflowJob:
        use_connections()
        return msgspec.convert(self.job, DataflowJob)


async def _in_thread(call: Callable[[], T]) -> T:
    """
    Make a blocking call that may look up a Connection.

    Airflow 3.0 to 3.2 can do that only from a thread of asgiref's, which leads back to the triggerer's loop.
    It is not the thread that all triggers share, as an outage would hold that up for minutes.
    """
    return await sync_to_async(call, thread_sensitive=False)()
