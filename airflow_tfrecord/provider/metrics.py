"""The metrics, which go wherever Airflow sends its own."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.provider import sdk


@dataclass
class Metrics:
    """Those of one task. The ``dataset`` is filled in as soon as it is known."""

    stage: str
    dataset: str = ""

    def count(self, metric: str, amount: int) -> None:
        # Some of Airflow's back ends take 0 for "not given", and add 1.
        if amount:
            sdk.Stats.incr(f"tfrecord.{metric}", amount, tags=self._tags())

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Time some work, however it ends, and count the checks that it fails."""
        started = time.monotonic()
        try:
            yield
        except CheckFailedError as error:
            self.count("failed_checks", error.count)
            raise
        finally:
            duration = timedelta(seconds=time.monotonic() - started)
            sdk.Stats.timing("tfrecord.duration", duration, tags=self._tags())

    def _tags(self) -> dict[str, str]:
        # StatsD has its tags in the metric's name, which Airflow drops if it has other characters.
        return {"dataset": re.sub(r"[^A-Za-z0-9_.-]", "_", self.dataset) or "unknown", "stage": self.stage}
