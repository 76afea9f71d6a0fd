"""The Beam pipeline of a job. It carries descriptions of work, and never the records themselves."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import apache_beam as beam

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

    def process(self, items: Iterable[Item]) -> None:
        with self._context.reporting():
            work = self._work = self._work or pickle.loads(self._pickled)
            for item, size in items:
                work(pickle.loads(zlib.decompress(item)))
                report(Advanced(size=size))


def deal_out(root: Any, context: WorkerContext, title: str, work: bytes, items: Sequence[Item]) -> None:
    """Do the work for each item. The graph has one leaf, as Dask's runner runs no other."""
    if context.folder:
        dealt = root | "List" >> beam.Create([[item] for item in items], reshuffle=False) | beam.Reshuffle()
    else:
        # Unlike Reshuffle's random keys, these make the local runner deal the items out in turn.
        listed = root | "List" >> beam.Create(list(enumerate(items)), reshuffle=False)
        dealt = listed | "Deal" >> beam.GroupByKey() | beam.Values()
    dealt | title.replace("/", " ") >> beam.ParDo(_DoWork(work, context))
