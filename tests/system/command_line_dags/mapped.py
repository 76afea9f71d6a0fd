"""Subclassed and mapped operators, with a window, the macros and the site's defaults."""

import os
from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG

from airflow_tfrecord import DatasetSpec, operators, sources
from airflow_tfrecord.sensors import DatasetVersionSensor
from airflow_tfrecord.task_groups import BuildDatasetGroup


class LoudPublishOperator(operators.PublishDatasetOperator):
    def __init__(self, *, greeting, **kwargs):
        super().__init__(**kwargs)
        self.greeting = greeting

    def execute(self, context):
        published = super().execute(context)
        print(self.greeting, published["version"])
        return published


def spec(name, end):
    window = sources.Window(os.environ["RAW"] + "/day={date}", end=end, days=2)
    version = "{{ macros.tfrecord.hourly_version() }}"
    return DatasetSpec(name=name, version=version, source=sources.CSV(window), ratios={"train": 1, "test": 1})


with DAG("mapped", schedule=None, start_date=datetime(2026, 1, 1, tzinfo=UTC)):
    encode = operators.EncodeSplitOperator.partial(task_id="encode", dataset=spec("shop", "{{ ds }}")).expand(
        split=["train", "test"]
    )
    plan = operators.ShardPlanOperator.partial(task_id="plan").expand(encoded=encode.output)
    write = operators.WriteShardsOperator.partial(task_id="write").expand(plan=plan.output)
    finalize = operators.FinalizeSplitOperator.partial(task_id="finalize").expand(written=write.output)
    (
        LoudPublishOperator(task_id="publish", splits=finalize.output, greeting="Hello,")
        >> DatasetVersionSensor(task_id="wait", name="shop", version="{{ macros.tfrecord.hourly_version() }}")
        >> operators.CleanDatasetOperator(task_id="clean", name="shop", keep=1)
    )
    operators.PrepareDatasetOperator.partial(task_id="prepare").expand(
        spec=[spec(n, "{{ ds }}") for n in "ab"]
    )
    BuildDatasetGroup(group_id="no_data", spec=spec("empty", "1999-01-01"), skip_if_empty=True)
