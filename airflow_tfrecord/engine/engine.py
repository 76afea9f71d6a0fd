"""Deciding where a job runs, and running it there."""

import logging
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.caller import Caller
from airflow_tfrecord.engine.local.capacity import default_workers
from airflow_tfrecord.engine.local.supervisor import ChildProcess
from airflow_tfrecord.engine.progress import Progress
from airflow_tfrecord.engine.remote.job import Expand, RemoteJob, follow
from airflow_tfrecord.engine.reporting import Advanced, Failed, listening
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import InvalidSpecError, WorkerError
from airflow_tfrecord.spec.runner import DASK, DATAFLOW, Runner
from airflow_tfrecord.spec.shared import Spec
from airflow_tfrecord.storage.checked import content_hash

log = logging.getLogger(__name__)

# Less than this is done in the time that starting the workers would take.
SMALL_BYTES = 8 << 20
# So many times that takes about as long as loading Beam, which bookkeeping does without.
_BOOKKEEPING_TO_START = 8
# Dask's workers are there already, and start on a job within a second.
_SMALL_BYTES_ON_DASK = 64 << 10


@dataclass(frozen=True)
class Job:
    """
    Work to do for each of some items. The work stores its own results.

    :param sizes: About how many bytes each item holds, or None where the user's code runs.
    :param examples: How many examples the work will report, if that is known.
    :param is_bookkeeping: Whether it is bookkeeping, which is not worth a Beam pipeline when it is small.
    :param key: Names the job, the same in every try of its task.
    :param count_done: Counts the finished items, for a cluster, whose workers cannot report.
    """

    title: str
    work: Callable[[Any], None]
    items: Sequence[Any]
    sizes: Sequence[int | None]
    examples: int | None = None
    is_bookkeeping: bool = False
    key: str = ""
    count_done: Callable[[], int] = lambda: 0


class Engine:
    """Runs jobs on one of Beam's runners. Local workers start, at the latest, when a job needs them."""

    def __init__(
        self,
        workers: int | None = None,
        runner: Runner | None = None,
        caller: Caller | None = None,
        worker_memory: int | None = None,
    ) -> None:
        self._worker_memory = worker_memory
        self._runner = runner or Runner()
        self._workers = workers or _direct_workers(self._runner)
        self._caller = caller or Caller()
        self._context = WorkerContext()
        self._child: ChildProcess | None = None

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(spec.workers, spec._runner, worker_memory=spec.worker_memory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    @property
    def is_local(self) -> bool:
        return self._runner.is_local

    def is_worth_a_job(self, size: int) -> bool:
        """Tell whether bookkeeping on so many bytes goes to the workers, and is not done in the task."""
        if self.is_local and self._child is None:
            return size >= _BOOKKEEPING_TO_START * SMALL_BYTES
        # A small local file may be the task's alone.
        is_quick = self._runner.name == DASK and not any(place.is_local for place in self._context.places)
        return size >= (_SMALL_BYTES_ON_DASK if is_quick else SMALL_BYTES)

    def kill(self) -> None:
        """End the running job, and refuse further ones. This is safe in a signal handler."""
        self._caller.is_killed = True
        if child := self._child:
            child.kill()

    def note_cache_hits(self, hits: int) -> None:
        """Tell the caller of work that needed no job."""
        self._caller.on_cache_hits(hits)

    def work_in(self, context: WorkerContext) -> None:
        """Say where the jobs that follow have their files."""
        self._context = context

    def expect(self, sizes: Sequence[int | None]) -> None:
        """Start the workers early if items of these sizes will need them, as that takes a while."""
        if self._wants_workers(sum(_weights(sizes))):
            self.warm_up(has_own_code=None in sizes)

    def warm_up(self, *, has_own_code: bool) -> None:
        """Start the workers, if they are local, without waiting for them. Every job then runs in them."""
        if self._runner.is_local:
            self._start(has_own_code=has_own_code)

    def run(self, job: Job) -> None:
        """Run a job to its end, or raise its first error."""
        if not job.items:
            return
        sizes = _weights(job.sizes)
        with self._watching(Progress(job.title, job.examples, sum(sizes))) as advance:
            if job.is_bookkeeping and None not in job.sizes and not self.is_worth_a_job(sum(sizes)):
                with _in_this_thread(advance):
                    for item in job.items:
                        job.work(item)
                return
            # The local runner deals items out in turn and never moves one, so the large ones go first.
            packed = (zlib.compress(pickle.dumps(item), 1) for item in job.items)
            items = sorted(zip(packed, sizes, strict=True), key=lambda item: -item[1])
            work = pickling.dumps(job.work, for_cluster=not self._runner.is_local)
            expand = partial(_deal_out, job.title, work, items, on_dask=self._runner.name == DASK)
            if self._runner.is_local:
                self._run_here(expand, job.sizes, len(items), advance)
            else:
                self._run_on_cluster(
                    job.title,
                    expand,
                    job.key,
                    lambda: f"{job.count_done():,} of {len(items):,} done",
                    is_dealt=True,
                )
                # Dask, for one, reports a job that was cancelled as done.
                if (done := job.count_done()) < len(items):
                    raise WorkerError(
                        f"{job.title}: the job ended with {done:,} of {len(items):,} parts done. "
                        "It may have been cancelled, or have lost its scheduler."
                    )

    def run_pipeline(self, title: str, expand: Expand, key: str) -> None:
        """Run a pipeline that has the user's own transforms in it."""
        with self._watching(Progress(title, None, 1)) as advance:
            if self._runner.is_local:
                self._run_here(expand, [None], sys.maxsize, advance)
            else:
                self._run_on_cluster(title, expand, key, lambda: "running")

    @contextmanager
    def _watching(self, progress: Progress) -> Iterator[Callable[[Advanced], None]]:
        def advance(event: Advanced) -> None:
            self._caller.check()
            progress.advance(event)

        succeeded = False
        try:
            advance(Advanced())
            yield advance
            succeeded = True
        finally:
            progress.close(succeeded=succeeded)
            if not succeeded:
                self._close()

    def _run_here(
        self,
        expand: Expand,
        sizes: Sequence[int | None],
        most_workers: int,
        advance: Callable[[Advanced], None],
    ) -> None:
        expand = partial(_hiding, self._context.private, expand)
        if self._child or self._wants_workers(sum(_weights(sizes))):
            self._start(has_own_code=None in sizes).run(
                pickling.dumps(expand), self._runner.options, most_workers, advance
            )
            return
        with _in_this_thread(advance), _without_beams_chatter():
            from airflow_tfrecord.engine.local.run import run_locally

            run_locally(pickling.dumps(expand), self._runner.options)

    def _run_on_cluster(
        self, title: str, expand: Expand, key: str, describe: Callable[[], str], *, is_dealt: bool = False
    ) -> None:
        context = self._context.for_job(content_hash(self._context.folder, title, key))
        started: AbstractContextManager[RemoteJob]
        if self._runner.name == DATAFLOW:
            from airflow_tfrecord.engine.remote.dataflow import dataflow_job

            started = dataflow_job(self._runner, title, expand, context, self._caller)
        else:
            from airflow_tfrecord.engine.remote.attached import attached_job

            log.info("%s: starting a job with %s", title, self._runner.name)
            started = attached_job(
                self._runner, f"{context.name}: {title}", expand, context, is_dealt=is_dealt
            )
        with started as job:
            follow(job, context, lambda: f"{title}: {describe()}", self._caller.check)

    def _wants_workers(self, size: int) -> bool:
        return size >= SMALL_BYTES or (self._workers or 0) > 1

    def _start(self, *, has_own_code: bool) -> ChildProcess:
        is_lean = not has_own_code and not self._runner.options
        if self._child and self._child.is_lean and not is_lean:
            self._close()
        self._child = self._child or ChildProcess(
            self._workers or default_workers(self._worker_memory), is_lean=is_lean
        )
        return self._child

    def _close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()


def _deal_out(
    title: str,
    work: bytes,
    items: Sequence[tuple[bytes, int]],
    root: Any,
    context: WorkerContext,
    *,
    on_dask: bool,
) -> None:
    # Where the child process runs the job, this one never imports Beam.
    from airflow_tfrecord.engine.pipeline import deal_out

    deal_out(root, context, title, work, items, on_dask=on_dask)


def _hiding(private: Sequence[str], expand: Expand, root: Any, context: WorkerContext) -> None:
    expand(root, replace(context, private=private))


def _direct_workers(runner: Runner) -> int | None:
    given = str(runner.options.get("direct_num_workers", 0))
    if not given.isdecimal():
        raise InvalidSpecError(f'The Beam option direct_num_workers must be a whole number, not "{given}".')
    return int(given) or None


def _weights(sizes: Sequence[int | None]) -> list[int]:
    # Nothing says how long the user's code takes, so it is worth the workers.
    return [SMALL_BYTES if size is None else max(1, size) for size in sizes]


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
