import json
import os

from airflow.sdk import DAG

from airflow_tfrecord import Checks, DatasetSpec, sources
from airflow_tfrecord.task_groups import BuildDatasetGroup

with DAG("watched"):
    spec = DatasetSpec(
        name="pets",
        version="{{ dag_run.conf.version }}",
        description="<script>document.title = 'ran'</script>",
        source=sources.Parquet("{{ dag_run.conf.path }}", key="id"),
        ratios={"train": 3, "test": 1},
        features={"photo": "image", "kind": "label"},
        checks=Checks(min_examples=5),
    )
    BuildDatasetGroup(group_id="build", spec=spec)

with DAG("elsewhere"):
    splits = {"train": sources.CSV("{{ dag_run.conf.path }}")}
    spec = DatasetSpec(name="own", version="1.0.0", data_dir="{{ dag_run.conf.data_dir }}", splits=splits)
    BuildDatasetGroup(group_id="build", spec=spec)

with DAG("on_dataflow"):
    spec = DatasetSpec(
        name="numbers",
        version="1.0.0",
        data_dir="{{ dag_run.conf.data_dir }}",
        splits={"train": sources.CSV("{{ dag_run.conf.path }}")},
        runner="DataflowRunner",
        beam_options=json.loads(os.environ["DATAFLOW_OPTIONS"]),
    )
    BuildDatasetGroup(group_id="build", spec=spec, deferrable=True)
