"""Every operator, with code in the DAG file and beside it. It imports nothing that Airflow's image lacks."""

from dataclasses import dataclass
from datetime import timedelta

from airflow import DAG
from beside import doubled

from airflow_tfrecord import Checks, DatasetSpec, operators, sources, splitting, steps, transform
from airflow_tfrecord.sensors import DatasetVersionSensor
from airflow_tfrecord.task_groups import BuildDatasetGroup

QUERY = "WITH RECURSIVE t(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM t WHERE n < 99) SELECT n FROM t"


@dataclass(frozen=True, kw_only=True, repr=False)
class Days(sources.CustomSource):
    day: str
    templated_fields = ("day",)

    def parts(self):
        return ["all"]

    def batches(self, part):
        import pyarrow as pa

        yield pa.table({"day": [self.day]})


def scaled(columns):
    return {"twice": columns["twice"], "scaled": transform.scale_to_0_1(columns["n"])}


spec = DatasetSpec(
    name="shop",
    version="{{ macros.tfrecord.daily_version() }}",
    source=sources.SQL(QUERY, conn_id="lite", key="n", steps=[steps.Where("n < 50"), steps.Map(doubled)]),
    split_by=splitting.ByGroup("n"),
    ratios={"train": 1},
    transform=scaled,
    checks=Checks(min_examples=50),
)

with DAG("every_task", schedule=None):
    built = BuildDatasetGroup(group_id="build", spec=spec)
    path = built.output["path"]
    (
        operators.PromoteDatasetOperator(task_id="promote", path=path, alias="production")
        >> DatasetVersionSensor(task_id="wait", name="shop", alias="production", hold=timedelta(hours=1))
        >> operators.CleanDatasetOperator(task_id="clean", name="shop", keep=1)
        >> operators.ExportTFRecordOperator(task_id="export", source=Days(day="{{ ds }}"), output="exported")
    )
