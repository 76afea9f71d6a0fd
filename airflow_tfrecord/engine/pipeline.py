"""The Beam pipeline of every job. It carries descriptions of work, and never the records themselves."""

import pickle
from collections.abc import Iterable, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from airflow_tfrecord.engine.reporting import Advanced, Failed, report

# A pickled item, and its size.
Item = tuple[bytes, int]


class _DoWork(beam.DoFn):
    def __init__(self, work: bytes) -> None:
        self._pickled = work
        self._work = None

    def process(self, element: tuple[int, Iterable[Item]]) -> None:
        try:
            work = self._work = self._work or pickle.loads(self._pickled)
            for item, size in element[1]:
                work(pickle.loads(item))
                report(Advanced(size=size))
        except BaseException as error:
            # The runner would turn it into a RuntimeError, and only after all other workers have finished.
            report(Failed(error))
            raise


def run_pipeline(title: str, work: bytes, items: Sequence[Item], workers: int | None = None) -> None:
    """Do the work for each item, in worker processes or, without ``workers``, in this thread."""
    options = PipelineOptions(
        [],
        direct_running_mode="multi_processing" if workers else "in_memory",
        direct_num_workers=workers or 1,
        save_main_session=False,
    )
    # DirectRunner, the default, would try to download a binary.
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        (
            pipeline
            | "List" >> beam.Create(list(enumerate(items)), reshuffle=False)
            # Unlike Reshuffle's random keys, these make the runner deal the items out in turn.
            | "Deal" >> beam.GroupByKey()
            | title.replace("/", " ") >> beam.ParDo(_DoWork(work))
        )
