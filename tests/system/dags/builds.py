import os
import time
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG
from neighbour import square

from airflow_tfrecord import DatasetSpec, sources
from airflow_tfrecord.task_groups import BuildDatasetGroup

PART_LENGTH = 50


def numbers(first):
    for n in range(int(first), int(first) + PART_LENGTH):
        yield n, {"n": n, "square": square(n)}


def stuck(folder):
    Path(folder, f"{os.getpid()}.pid").touch()
    time.sleep(600)
    yield 0, {"n": 0}


def define(dag_id, default_args=(), **settings):
    spec = DatasetSpec(name=dag_id, version="1.0.0", data_dir="{{ dag_run.conf.data_dir }}", **settings)
    with DAG(dag_id, default_args={"retries": 1, "retry_delay": timedelta(seconds=1), **dict(default_args)}):
        BuildDatasetGroup(group_id="build", spec=spec)


TABLE = {"train": sources.CSV("{{ dag_run.conf.path }}", key="id")}
STUCK = {"train": sources.Generator(stuck, args=["{{ dag_run.conf.folder }}"])}

define(
    "generated",
    splits={
        "train": sources.Generator(numbers, args=[0, 50]),
        "test": sources.Generator(numbers, args=["{{ 10 ** 3 }}"]),
    },
    num_shards=2,
)
define("table", splits=TABLE, num_shards=8, workers=2)
define("stuck", {"retries": 0}, splits=STUCK)
define("timed_out", {"retries": 0, "execution_timeout": timedelta(seconds=12)}, splits=STUCK)
define(
    "connected",
    splits={"train": sources.Parquet("{{ dag_run.conf.path }}", conn_id="{{ dag_run.conf.source_conn }}")},
    conn_id="{{ dag_run.conf.output_conn }}",
    workers=2,
)
define(
    "queried",
    splits={
        "train": sources.SQL("SELECT :n AS id", conn_id="lite", parameters={"n": "{{ 6 * 7 }}"}, key="id")
    },
)
