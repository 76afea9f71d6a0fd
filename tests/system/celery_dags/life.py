"""The DAGs of docs/lifecycle.md, for an Airflow with only the slim distribution."""

import time
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.dag_factory import dags_from_folder
from airflow_tfrecord.operators import CleanDatasetOperator, PromoteDatasetOperator
from airflow_tfrecord.sensors import DatasetVersionSensor

dags_from_folder(Path(__file__).parent / "specs", default_args={"retries": 0})

with DAG("promote"):
    PromoteDatasetOperator(
        task_id="promote", path="{{ dag_run.conf.path }}", alias="production", rollback=True
    )

with DAG("retention"):
    CleanDatasetOperator(task_id="clean", name="trips", keep=1)

with DAG("train", schedule=[dataset_asset(name="trips", alias="production")]):

    @task
    def train(path, woken_by, python):
        import subprocess

        while not Path("training may end").exists():
            time.sleep(0.5)
        program = (
            "import sys, tensorflow_datasets as tfds;"
            "print(len(list(tfds.builder_from_directory(sys.argv[1]).as_dataset(split='train'))))"
        )
        return [path, woken_by, int(subprocess.check_output([python, "-c", program, path]))]

    hold = timedelta(hours=1)
    version = DatasetVersionSensor(task_id="version", name="trips", alias="production", hold=hold)
    train(version.output, "{{ macros.tfrecord.triggering_version() }}", "{{ var.value.trainer }}")
