"""Airflow's graph joins the DAGs that share an asset alias."""

from airflow.providers.common.compat.sdk import DAG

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


def test_event_goes_through_the_tasks_own_alias(project):
    run = Run(grouped(project.spec(project.csv("x\n1\n"))))
    run.all()
    assert run.aliases == ["airflow-tfrecord:grouped/g.publish"]
    assert [uri for uri, _ in run.events] == [dataset_asset(name="shop", data_dir=project.data_dir).uri]
