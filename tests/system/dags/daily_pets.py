"""A label whose classes differ from day to day."""

import os
from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG

from airflow_tfrecord import Checks, DatasetSpec, sources
from airflow_tfrecord.task_groups import BuildDatasetGroup

PETS = Path(os.environ["AIRFLOW__TFRECORD__DATA_DIR"]).parent / "pets"

with DAG(
    "daily_pets",
    schedule="@daily",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    end_date=datetime(2026, 1, 5, tzinfo=UTC),
    catchup=False,
):
    spec = DatasetSpec(
        name="animals",
        version="{{ macros.tfrecord.daily_version() }}",
        splits={"train": sources.CSV(f"{PETS}/{{{{ ds }}}}.csv")},
        features={"pet": "label"},
        checks=Checks(min_examples=2, stable_schema=True),
    )
    BuildDatasetGroup(group_id="build", spec=spec)
