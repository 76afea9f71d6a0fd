"""
Build a dataset of rides from PostgreSQL, with each rider's rides all in one split, and promote it.

A second DAG starts whenever that happens. The first needs the Connection "warehouse", whose database has a
table like this:

    CREATE TABLE rides (id bigint, rider_id uuid, day date, city text, miles numeric, fare numeric)
"""

from airflow.providers.common.compat.sdk import DAG, task

from airflow_tfrecord import Checks, DatasetSpec, sources, splitting, steps
from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.operators import PromoteDatasetOperator
from airflow_tfrecord.task_groups import BuildDatasetGroup

spec = DatasetSpec(
    name="rides",
    version="{{ params.version }}",
    source=sources.SQL(
        "SELECT * FROM rides WHERE day <= :day",
        conn_id="warehouse",
        parameters={"day": "{{ params.day }}"},
        key="id",
        partition_by="day",
        steps=[steps.Where("miles > 0"), steps.Select("*", "fare / miles AS rate")],
    ),
    ratios={"train": 9, "test": 1},
    split_by=splitting.ByGroup("rider_id"),
    features={"city": "label"},
    checks=Checks(disjoint_splits=["rider_id"]),
)

PARAMS = {"version": "1.0.0", "day": "2026-01-31"}

with DAG("from_postgres", schedule=None, params=PARAMS, default_args={"retries": 2}):
    built = BuildDatasetGroup(group_id="rides", spec=spec)
    PromoteDatasetOperator(task_id="promote", path=built.output["path"], alias="production")


@task
def train(path: str) -> str:
    """Stand where your training would."""
    return path


with DAG("train_on_rides", schedule=[dataset_asset(name="rides", alias="production")]):
    train("{{ macros.tfrecord.triggering_version() }}")
