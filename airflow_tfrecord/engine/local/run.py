"""Running a pipeline on Beam's local runner."""

import pickle
from collections.abc import Mapping
from typing import Any

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from airflow_tfrecord.engine.options import pipeline_options
from airflow_tfrecord.engine.worker_context import WorkerContext


def run_locally(expand: bytes, options: Mapping[str, Any], workers: int | None = None) -> None:
    """Run what a pickled function builds, in worker processes or, without ``workers``, in this thread."""
    own = {
        "direct_running_mode": "multi_processing" if workers else "in_memory",
        "direct_num_workers": workers or 1,
    }
    # Dask's options may stay in place when the runner is switched, but Beam knows them only along with Dask.
    given = {
        name: value for name, value in options.items() if name not in own and not name.startswith("dask_")
    }
    # DirectRunner, the default, would try to download a binary.
    with beam.Pipeline(FnApiRunner(), pipeline_options(given, own)) as pipeline:
        pickle.loads(expand)(pipeline, WorkerContext())
