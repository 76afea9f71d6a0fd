"""The Beam pipeline of a job. It carries descriptions of work, and never the records themselves."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import apache_beam as beam

from airflow_tfrecord.engine.remote.work_list import WorkList
from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.engine.worker_context import WorkerContext

# A pickled and compressed item, and its size.
Item = tuple[bytes, int]


class _DoWork(beam.DoFn):
    def __init__(self, work: bytes, context: WorkerContext) -> None:
        self._pickled = work
        self._context = context
        self._work: Callable[[Any], None] | None = None

    def start_bundle(self) -> None:
        self._context.enter()

    def process(self, group: tuple[int, Iterable[Item]]) -> None:
        self._do(group[1])

    def _do(self, items: Iterable[Item]) -> None:
        with self._context.reporting():
            work = self._work = self._work or pickle.loads(self._pickled)
            for item, size in items:
                work(pickle.loads(zlib.decompress(item)))
                report(Advanced(size=size))


class _DoListedWork(_DoWork):
    def __init__(self, work: bytes, context: WorkerContext, listed: WorkList) -> None:
        super().__init__(work, context)
        self._listed = listed

    def process(self, index: int) -> None:  # type: ignore[override]
        # Fetched within the work, whose errors reach the launcher.
        self._do((self._listed.item(each), 0) for each in [index])


def deal_out(
    root: Any,
    context: WorkerContext,
    title: str,
    work: bytes,
    items: Sequence[Item],
    *,
    on_dask: bool = False,
) -> None:
    """Do the work for each item. The graph has one leaf, as Dask's runner runs no other."""
    label = title.replace("/", " ")
    if context.folder is None:
        # Unlike Reshuffle's random keys, these make the local runner deal the items out in turn. Create and
        # Values would do as well, but each further step costs every job some 30 ms.
        numbered = root | beam.Impulse() | "List" >> beam.FlatMap(_numbered, items)
        numbered | "Deal" >> beam.GroupByKey() | label >> beam.ParDo(_DoWork(work, context))
        return
    listed = WorkList.stored(context.folder, [item for item, _ in items])
    if on_dask:
        # There, a job keeps the partitions that it starts with.
        indexes = root | "List" >> beam.Create(range(listed.count), reshuffle=False)
    else:
        indexes = root | "Count" >> beam.Create([listed.count], reshuffle=False) | beam.FlatMap(_below)
    indexes | beam.Reshuffle() | label >> beam.ParDo(_DoListedWork(work, context, listed))


def _numbered(_: bytes, items: Sequence[Item]) -> Iterable[tuple[int, Item]]:
    return enumerate(items)


def _below(count: int) -> Iterable[int]:
    return range(count)
