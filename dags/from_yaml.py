"""An Airflow DAG for each spec in the folder ``specs``."""

from pathlib import Path

from airflow_tfrecord.dag_factory import dags_from_folder

dags_from_folder(Path(__file__).parent / "specs", default_args={"retries": 2})
