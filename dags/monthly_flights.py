"""
A version for each month of 2013's flights, and a DAG that trains a model whenever there is a new one.

    airflow backfill create --dag-id monthly_flights --from-date 2013-01-01 --to-date 2013-06-01
"""

from datetime import UTC, datetime
from typing import Any

from airflow.providers.common.compat.sdk import DAG, task
from nyc import flights_of

from airflow_tfrecord import DatasetSpec, sources
from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.operators import CleanDatasetOperator
from airflow_tfrecord.sensors import DatasetVersionSensor
from airflow_tfrecord.task_groups import BuildDatasetGroup

START = datetime(2013, 1, 1, tzinfo=UTC)

spec = DatasetSpec(
    name="monthly_flights",
    version="{{ macros.tfrecord.daily_version() }}",
    splits={
        "train": sources.Generator(flights_of, args=["{{ macros.tfrecord.run_time().strftime('%Y-%m') }}"])
    },
)

with DAG(
    "monthly_flights",
    schedule="@monthly",
    start_date=START,
    end_date=datetime(2013, 12, 31, tzinfo=UTC),
    catchup=False,
    default_args={"retries": 2},
):
    build = BuildDatasetGroup(group_id="build", spec=spec, skip_if_empty=True)
    build >> CleanDatasetOperator(task_id="clean", name=spec.name, keep=6)


@task
def train(path: Any) -> dict[str, Any]:
    """Fit a small model that tells whether a flight will be late."""
    import keras
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def as_pair(flights: Any) -> Any:
        inputs = tf.stack([flights["hour"] / 24, flights["distance"] / 5000], axis=-1)
        return inputs, tf.cast(flights["late"], tf.float32)

    batches = tfds.builder_from_directory(path).as_dataset(split="train").batch(256).map(as_pair)
    model = keras.Sequential([keras.layers.Dense(8, "relu"), keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    return {"path": path, "loss": model.fit(batches, verbose=0).history["loss"][-1]}


with DAG("train_on_flights", schedule=[dataset_asset(name=spec.name)], start_date=START, max_active_runs=1):
    # This model is always of the latest month. For the one that woke the DAG, see from_postgres.py.
    latest = DatasetVersionSensor(task_id="latest", name=spec.name, deferrable=True)
    train(latest.output)
