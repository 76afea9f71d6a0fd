"""Promoting in a DAG, and waiting for what is promoted."""

import asyncio
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import DAG, AirflowFailException, TaskDeferred

from airflow_tfrecord import promote, withdraw
from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.catalog.lifecycle import state_of
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.operators import PromoteDatasetOperator
from airflow_tfrecord.sensors import DatasetVersionSensor
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.task_groups import BuildDatasetGroup
from tests.support.dag_run import Run
from tests.support.lifecycle import Shop


def test_promotion_sends_one_event_even_if_its_first_try_dies(project):
    with DAG("shop") as dag:
        built = BuildDatasetGroup(group_id="g", spec=project.spec(project.csv("x\n1\n")))
        PromoteDatasetOperator(task_id="promote", path=built.output["path"], alias="production")
    run, path = Run(dag), str(project.data_dir / "shop/1.0.0")
    for task in dag.topological_sort():
        run.task(task.task_id, dies_at_the_end=True)
    assert run.task("promote")["changed"]
    asset = dataset_asset(name="shop", data_dir=project.data_dir, alias="production")
    extra = {"format": 1, "path": path, "version": "1.0.0", "alias": "production", "previous": None}
    assert run.events == [(asset.uri, extra)]
    assert state_of(Location(path).parent).aliases["production"].by == "shop/2026-01-02/promote"

    later = Run(dag, "2026-01-03")
    assert (later.all()["promote"]["changed"], asset.uri in dict(later.events)) == (False, False)


def test_whole_output_in_place_of_its_path_is_not_retried(project):
    with DAG("shop") as dag:
        PromoteDatasetOperator(task_id="promote", path={"path": "data/shop/1.0.0"}, alias="production")
    with pytest.raises(AirflowFailException, match="not the folder of a version"):
        Run(dag).task("promote")


def sensing(project, **options):
    with DAG("train") as dag:
        DatasetVersionSensor(
            task_id="wait",
            name="shop",
            data_dir=project.data_dir,
            hold=timedelta(hours=1),
            deferrable=True,
            **options,
        )
    return Run(dag)


def test_sensor_waits_for_the_alias_and_holds_its_version(project):
    shop, run = Shop(project, Location(str(project.data_dir))), sensing(project, alias="production")
    one, _ = shop.published(2)
    with pytest.raises(TaskDeferred) as deferred:
        run.task("wait")
    promote(one.url, alias="production")
    trigger = type(deferred.value.trigger)(**deferred.value.trigger.serialize()[1])
    event = asyncio.run(anext(trigger.run())).payload
    assert run.task("wait", resumed_by=event) == run.task("wait") == one.url
    assert [hold.by for hold in state_of(shop.folder).holds_on("1.0.0")] == ["train/2026-01-02/wait"]


def test_sensor_looks_again_if_its_version_goes_before_it_is_held(project):
    one, two = Shop(project, Location(str(project.data_dir))).published(2)
    withdraw(two.url, reason="bad")
    assert sensing(project).task("wait", resumed_by={"format": 1, "path": two.url}) == one.url


@pytest.mark.parametrize(
    "options", [{"hold": 3600}, {"hold": timedelta()}, {"alias": "a", "version": "1.0.0"}]
)
def test_wrong_argument_of_the_sensor_is_refused_at_once(options):
    with pytest.raises(InvalidSpecError):
        DatasetVersionSensor(task_id="wait", name="shop", **options)


def test_second_dag_that_writes_a_dataset_is_warned_of_the_first(project, caplog):
    for dag_id in ("ours", "ours", "theirs"):
        with DAG(dag_id) as dag:
            BuildDatasetGroup(group_id="g", spec=project.spec(project.csv("x\n1\n")))
        Run(dag).all()
    [warning] = [text for text in caplog.messages if "also writes" in text]
    assert f'The DAG "ours" also writes to {project.data_dir}/shop, where it published 2.0.0' in warning


@pytest.mark.parametrize(
    ("rollback", "version"), [(False, "10.0.0"), (True, "9.0.0"), ("{{ 1 > 0 }}", "9.0.0")]
)
def test_alias_moves_to_a_lower_version_only_with_rollback(project, rollback, version):
    shop = Shop(project, Location(str(project.data_dir)))
    promote(shop.add("10.0.0").url, alias="production")
    with DAG("shop") as dag:
        PromoteDatasetOperator(
            task_id="it", path=shop.add("9.0.0").url, alias="production", rollback=rollback
        )
    result = (run := Run(dag)).task("it")
    assert result["path"] == shop.latest("production") == (shop.folder / version).url
    assert result["changed"] == bool(run.events) == bool(rollback)
