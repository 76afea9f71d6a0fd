"""A build through its DAG, on a real scheduler that is already running, from the trigger to the run's end."""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.measure import OUTPUT, Measurement
from tests.support.airflow import running_airflow

_DAG = """
from airflow.sdk import DAG
from airflow_tfrecord import DatasetSpec, sources
from airflow_tfrecord.task_groups import BuildDatasetGroup

with DAG("benchmark"):
    splits = {"train": sources.Parquet("{{ dag_run.conf.source }}", key="id")}
    spec = DatasetSpec(name="benchmark", version="1.0.0", data_dir="{{ dag_run.conf.output }}", splits=splits)
    BuildDatasetGroup(group_id="build", spec=spec)
"""


def through_the_dag(source: Path, repeats: int) -> Measurement:
    """Return the median run. Its memory is not measured."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        dags = Path(folder, "dags")
        dags.mkdir()
        (dags / "benchmark.py").write_text(_DAG)
        with running_airflow(
            Path(folder), dags, {"AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "5"}
        ) as airflow:
            for _ in range(repeats):
                shutil.rmtree(OUTPUT, ignore_errors=True)
                run = airflow.trigger("benchmark", source=str(source), output=str(OUTPUT))
                started = time.perf_counter()
                if run.wait() != "success":
                    raise SystemExit(run.log())
                examples = run.xcom("build.publish")["splits"]["train"]["num_examples"]
                runs.append(Measurement(time.perf_counter() - started, 0, examples))
    shutil.rmtree(OUTPUT)
    return sorted(runs)[repeats // 2]
