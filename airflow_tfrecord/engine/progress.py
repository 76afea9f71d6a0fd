"""Progress: a bar in a terminal, and a line every few seconds in a log."""

import logging
import sys
import time

from tqdm import tqdm

from airflow_tfrecord.engine.reporting import Advanced

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 10.0


class Progress:
    """Counts examples. Where their number is not known, the size of the finished items tells what is left."""

    def __init__(self, title: str, total_examples: int | None, total_size: int) -> None:
        self._title = title
        self._total_examples = total_examples
        self._total_size = total_size
        self._examples = self._size = 0
        self._started = self._logged = time.monotonic()
        self._bar = tqdm(
            desc=title,
            total=total_examples,
            unit=" examples",
            unit_scale=True,
            leave=False,
            # Work of unknown length is often brief, and over before a bar could be read.
            delay=0 if total_examples else 0.5,
            disable=not sys.stderr.isatty(),
        )

    def advance(self, event: Advanced) -> None:
        self._examples += event.examples
        self._size += event.size
        self._bar.update(event.examples)
        now = time.monotonic()
        if self._bar.disable and now - self._logged >= LOG_EVERY_SECONDS:
            self._logged = now
            log.info("%s: %s", self._title, self._describe(now - self._started))

    def close(self, *, succeeded: bool) -> None:
        self._bar.close()
        if succeeded and self._examples:
            seconds = time.monotonic() - self._started
            rate = self._examples / seconds
            log.info(
                "%s: %s examples in %.1f s, %s/s", self._title, f"{self._examples:,}", seconds, f"{rate:,.0f}"
            )

    def _describe(self, seconds: float) -> str:
        total = self._total_examples
        done = self._examples / total if total else self._size / self._total_size
        left = (
            f"{tqdm.format_interval(seconds * max(0, 1 - done) / done)} left" if done else "time left unknown"
        )
        of_total = f" of {total:,}" if total else ""
        return f"{self._examples:,}{of_total} examples, {self._examples / seconds:,.0f}/s, {left}"
