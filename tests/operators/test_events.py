"""Airflow's graph joins the DAGs that share an asset alias."""

from airflow.providers.common.compat.sdk import DAG, AssetAlias

from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.operators import PromoteDatasetOperator
from airflow_tfrecord.task_groups import BuildDatasetGroup
from tests.support.dag_run import Run, grouped


def test_no_two_tasks_share_an_alias(project):
    spec, aliases = project.spec(project.csv("x\n1\n")), []
    for dag_id in ("north", "süd"):
        with DAG(dag_id) as dag:
            for name in ("a", "b"):
                built = BuildDatasetGroup(group_id=name, spec=spec)
                PromoteDatasetOperator(task_id=f"promote_{name}", path=built.output["path"], alias=name)
        aliases += [outlet.name for task in dag.tasks for outlet in task.outlets]
    assert len(set(aliases)) == 8
    assert all(map(str.isascii, aliases))


def test_shared_alias_gets_the_events_of_the_tasks_that_list_it(project):
    source, asset = project.csv("x\n1\n"), dataset_asset(name="shop", data_dir=project.data_dir)
    own = Run(grouped(project.spec(source)))
    listing = {"stage_args": {"publish": {"outlets": [AssetAlias("airflow-tfrecord")]}}}
    both = Run(grouped(project.spec(source, version="2.0.0"), listing))
    own.all()
    both.all()
    assert own.aliases == ["airflow-tfrecord:grouped/g.publish"]
    assert both.aliases == [*own.aliases, "airflow-tfrecord"]
    assert {uri for uri, _ in own.events + both.events} == {asset.uri}
