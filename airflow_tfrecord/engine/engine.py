"""Deciding where a job runs, and running it there."""

import logging
import math
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.progress import Progress
from airflow_tfrecord.engine.reporting import Advanced, Failed, listening
from airflow_tfrecord.engine.supervisor import ChildProcess
from airflow_tfrecord.errors import WorkerError

# Less than this is done in the time that starting the workers would take.
SMALL_BYTES = 8 << 20


@dataclass(frozen=True)
class Job:
    """
    Work to do for each of some items. The work stores its own results.

    :param sizes: About how many bytes each item holds, or None where the user's code decides that.
    :param examples: How many examples the work will report, if that is known.
    :param is_chore: Whether it is bookkeeping, which is not worth a Beam pipeline when it is small.
    """

    title: str
    work: Callable[[Any], None]
    items: Sequence[Any]
    sizes: Sequence[int | None]
    examples: int | None = None
    is_chore: bool = False


class Engine:
    """Runs jobs on Beam's local runner. The workers start with the first job that needs them."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers
        self._child: ChildProcess | None = None
        self._is_killed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def kill(self) -> None:
        """End the running job, and refuse further ones. This is safe in a signal handler."""
        self._is_killed = True
        if child := self._child:
            child.kill()

    def expect(self, sizes: Sequence[int | None]) -> None:
        """Start the workers early if items of these sizes will need them, as that takes a while."""
        if self._wants_workers(sum(_weights(sizes))):
            self._start()

    def run(self, job: Job) -> None:
        """Run a job to its end, or raise its first error."""
        if not job.items:
            return
        sizes = _weights(job.sizes)
        progress = Progress(job.title, job.examples, sum(sizes))

        def advance(event: Advanced) -> None:
            if self._is_killed:
                raise WorkerError("The task was killed.")
            progress.advance(event)

        succeeded = False
        try:
            advance(Advanced())
            self._dispatch(job, sizes, advance)
            succeeded = True
        finally:
            progress.close(succeeded=succeeded)
            if not succeeded:
                self._close()

    def _dispatch(self, job: Job, sizes: list[int], advance: Callable[[Advanced], None]) -> None:
        if job.is_chore and sum(sizes) < SMALL_BYTES:
            with _in_this_thread(advance):
                for item in job.items:
                    job.work(item)
            return
        # The runner deals items out in turn and never moves one, so the large ones go first.
        items = sorted(zip(map(pickle.dumps, job.items), sizes, strict=True), key=lambda item: -item[1])
        if self._child or self._wants_workers(sum(sizes)):
            self._start().run(job.title, pickling.dumps(job.work), items, advance)
            return
        with _in_this_thread(advance), _without_beams_chatter():
            from airflow_tfrecord.engine.pipeline import run_pipeline

            run_pipeline(job.title, pickling.dumps(job.work), items)

    def _wants_workers(self, size: int) -> bool:
        return size >= SMALL_BYTES or (self.workers or 0) > 1

    def _start(self) -> ChildProcess:
        self._child = self._child or ChildProcess(self.workers or available_cores())
        return self._child

    def _close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()


def _weights(sizes: Sequence[int | None]) -> list[int]:
    return [SMALL_BYTES if size is None else max(1, size) for size in sizes]


def available_cores() -> int:
    """Count the cores that this process may use, minding a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


@contextmanager
def _in_this_thread(advance: Callable[[Advanced], None]) -> Iterator[None]:
    """Hear of work done in this thread, and raise its own error instead of Beam's account of it."""
    errors: list[BaseException] = []

    def hear(event: Advanced | Failed) -> None:
        if isinstance(event, Failed):
            errors.append(event.error)
        else:
            advance(event)

    with listening(hear):
        try:
            yield
        except BaseException:
            if not errors:
                raise
    if errors:
        raise errors[0]


@contextmanager
def _without_beams_chatter() -> Iterator[None]:
    """Keep Beam from logging the error that is about to be raised, or setting up the caller's logging."""
    root, beam, placeholder = logging.getLogger(), logging.getLogger("apache_beam"), logging.NullHandler()
    level = beam.level

    def is_not_beams(record: logging.LogRecord) -> bool:
        return "apache_beam" not in record.pathname

    root.addHandler(placeholder)
    root.addFilter(is_not_beams)
    beam.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        beam.setLevel(level)
        root.removeFilter(is_not_beams)
        root.removeHandler(placeholder)
