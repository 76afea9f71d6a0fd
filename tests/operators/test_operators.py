"""The operators' own logic. tests/system runs them under a real scheduler."""

import copy
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from airflow.providers.common.compat.sdk import (
    DAG,
    AirflowFailException,
    AirflowSkipException,
    ObjectStoragePath,
)

from airflow_tfrecord import SplitInfo, operators, sources
from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.errors import MissingInputError, WorkerError
from airflow_tfrecord.stages import finalize
from airflow_tfrecord.storage.local import LocalStore
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.task_groups import BuildDatasetGroup
from tests.support.building import leftovers, load
from tests.support.dag_run import Run, grouped


def wired(spec, splits):
    with DAG("wired") as dag:
        outputs = []
        for split in splits:
            encode = operators.EncodeSplitOperator(task_id=f"encode_{split}", dataset=spec, split=split)
            plan = operators.ShardPlanOperator(task_id=f"plan_{split}", encoded=encode.output)
            write = operators.WriteShardsOperator(task_id=f"write_{split}", plan=plan.output)
            outputs.append(
                operators.FinalizeSplitOperator(task_id=f"finalize_{split}", written=write.output).output
            )
        operators.PublishDatasetOperator(task_id="publish", splits=outputs)
    return dag


@pytest.fixture
def two_splits(project):
    source = project.parquet({"id": range(100)}, key="id")
    return project.spec(source=source, ratios={"train": 3, "test": 1}, num_shards=2)


def test_group_wires_each_split_between_prepare_and_publish(two_splits):
    upstream = {task.task_id: task.upstream_task_ids for task in grouped(two_splits).tasks}
    assert upstream.pop("g.prepare") == set()
    assert upstream.pop("g.publish") == {"g.train.finalize", "g.test.finalize"}
    upstream["g.train.encode"].remove("g.test.encode")
    stages = ["encode", "plan", "write", "finalize"]
    assert upstream == {
        f"g.{split}.{stage}": {f"g.{split}.{stages[index - 1]}" if index else "g.prepare"}
        for split in ("train", "test")
        for index, stage in enumerate(stages)
    }


def test_xcoms_are_plain_json_with_a_format(project, two_splits):
    xcoms = Run(grouped(two_splits)).all()
    assert {xcom["format"] for xcom in xcoms.values()} == {1}
    encoded, info, published = xcoms["g.train.encode"], xcoms["g.train.finalize"], xcoms["g.publish"]
    assert (sum(encoded["bucket_lengths"]), encoded["total_size"]) == (
        sum(info["shard_lengths"]),
        info["num_bytes"],
    )
    assert SplitInfo.from_xcom(info).num_examples == published["splits"]["train"]["num_examples"]
    assert len(load(published["path"])) + len(load(published["path"], "test")) == 100
    assert leftovers(project.data_dir) == []


def test_xcom_leaves_out_the_lengths_of_very_many_shards(two_splits, monkeypatch):
    listed = Run(grouped(two_splits)).all()["g.train.finalize"]
    monkeypatch.setattr(finalize, "MOST_LISTED_SHARDS", 1)
    short = Run(grouped(replace(two_splits, version="9.0.0"))).all()["g.train.finalize"]
    assert short["shard_lengths"] is None
    assert SplitInfo.from_xcom(short) == SplitInfo.from_xcom(listed)


def test_operators_wired_by_hand_build_the_same_version(two_splits):
    assert Run(wired(two_splits, ["train", "test"])).all()["publish"]["changed"]
    assert not Run(grouped(two_splits)).all()["g.publish"]["changed"]


@pytest.mark.parametrize(
    ("splits", "message"), [(["train"], "publish was given"), (["val"], 'no split "val"')]
)
def test_wiring_that_does_not_match_the_spec_is_refused(two_splits, splits, message):
    with pytest.raises(AirflowFailException, match=message):
        Run(wired(two_splits, splits)).all()


def test_output_of_the_wrong_task_is_refused(two_splits):
    with DAG("miswired") as dag:
        encode = operators.EncodeSplitOperator(task_id="encode", dataset=two_splits, split="train")
        operators.WriteShardsOperator(task_id="write", plan=encode.output)
    with pytest.raises(
        AirflowFailException, match="needs the output of the plan task, but got that of encode"
    ):
        Run(dag).all()


@pytest.mark.parametrize("native", [False, True])
def test_strings_are_templated_afresh_for_each_run(project, native):
    source = sources.CSV(project.folder / "in/{{ ds }}.csv")
    spec = project.spec(source, version="1.0.{{ ds[-1] }}", config="{{ ds[:4] }}")
    dag = grouped(spec, render_template_as_native_obj=native)
    for day in (1, 2):
        project.csv(f"x\n{day}\n", f"2026-01-0{day}.csv")
        Run(dag, f"2026-01-0{day}").all()
        assert load(project.data_dir / f"shop/2026/1.0.{day}") == [{"x": day}]


def test_object_storage_path_gives_its_connection_and_is_templated(project):
    project.csv("x\n1\n", "2026-01-02.csv")
    source = sources.CSV(ObjectStoragePath(f"file://{project.folder}/in/") / "{{ ds }}.csv")
    assert Run(grouped(project.spec(source))).all()["g.publish"]["changed"]
    assert Location.parse(ObjectStoragePath("gs://lake@bucket/tfds")) == Location("gs://bucket/tfds", "lake")


def test_source_may_take_the_output_of_an_earlier_task(project):
    with DAG("found") as dag:
        path = dag.task(lambda: None, task_id="find")()
        BuildDatasetGroup(group_id="g", spec=project.spec(sources.CSV(path)))
    run = Run(dag)
    run.xcoms["find"] = json.dumps(str(project.file("a.csv", "x\n1\n")))
    assert dag.get_task("g.prepare").upstream_task_ids == {"find"}
    assert run.task("g.prepare")["format"] == 1


@pytest.mark.parametrize(
    ("content", "settings", "failing"),
    [
        ("x\n1\n", {"version": "{{ ds }}x.1"}, "g.prepare"),
        ("x\n", {}, "g.prepare"),
        ("x\n1\n", {"num_shards": 2}, "g.prepare"),
        ("x\n1\n1\n", {}, "g.train.encode"),
        ("x\none\n", {"features": {"x": "int64"}}, "g.train.encode"),
    ],
)
def test_bad_input_fails_early_and_without_retries(project, content, settings, failing):
    run = Run(grouped(project.spec(project.csv(content, key="x"), **settings)))
    with pytest.raises(AirflowFailException):
        run.all()
    assert list(run.xcoms) == ([] if failing == "g.prepare" else ["g.prepare"])


def test_missing_input_may_be_retried(project):
    with pytest.raises(MissingInputError):
        Run(grouped(project.spec(sources.CSV(project.folder / "late.csv")))).all()


@pytest.mark.parametrize("content", [None, "x\n"])
def test_period_without_data_is_skipped_on_request(project, content):
    source = project.csv(content) if content else sources.CSV(project.folder / "none/*.csv")
    with DAG("skipping") as dag:
        BuildDatasetGroup(group_id="g", spec=project.spec(source), skip_if_empty=True)
    with pytest.raises(AirflowSkipException):
        Run(dag).all()


def test_event_is_sent_once_even_if_the_first_publish_dies_at_its_end(project, two_splits):
    run = Run(grouped(two_splits))
    for task in run.dag.topological_sort():
        run.task(task.task_id, dies_at_the_end=task.task_id == "g.publish")
    assert run.events == []
    published = run.task("g.publish")
    [(uri, extra)] = run.events
    assert uri == dataset_asset(name="shop", data_dir=project.data_dir).uri
    assert (extra["path"], extra["version"], extra["num_examples"]) == (published["path"], "1.0.0", 100)
    run.all()
    assert (len(run.events), leftovers(project.data_dir)) == (1, [])


def test_kill_signal_stops_a_publish_and_leaves_no_version(project, two_splits, monkeypatch):
    run = Run(grouped(two_splits))
    monkeypatch.setattr(copy, "copy", lambda task: task)
    monkeypatch.setattr(LocalStore, "copy", lambda *_: run.dag.get_task("g.publish").on_kill())
    with pytest.raises(WorkerError, match="killed"):
        run.all()
    assert not list(project.data_dir.glob("shop/1*"))


def test_dags_own_success_callback_still_runs(two_splits):
    called = []
    Run(
        grouped(two_splits, default_args={"on_success_callback": lambda c: called.append(c["task"].task_id)})
    ).all()
    assert called[-1] == "g.publish"


def test_stage_args_reach_their_own_stage_only(two_splits):
    with DAG("pooled") as dag:
        stage_args = {"write": {"queue": "big", "executor_config": {"memory": "8G"}}}
        BuildDatasetGroup(group_id="g", spec=two_splits, stage_args=stage_args)
    chosen = {task.task_id for task in dag.tasks if task.queue == "big" and task.executor_config}
    assert chosen == {"g.train.write", "g.test.write"}


def test_task_cleared_after_publishing_succeeds_or_names_the_one_to_clear(two_splits):
    for dag, first, publish in [
        (grouped(two_splits), "g.prepare", "g.publish"),
        (wired(two_splits, ["train", "test"]), "encode_train", "publish"),
    ]:
        run = Run(dag)
        run.all()
        assert not run.task(publish)["changed"]
        for task_id in set(dag.task_ids) - {first, publish, "encode_test"}:
            named = first.replace("train", task_id.rpartition("_")[2])
            with pytest.raises(AirflowFailException, match=f'Clear the task "{named}"'):
                run.task(task_id)
        assert not run.all()[publish]["changed"]


def test_parsing_a_dag_imports_nothing_heavy():
    script = (
        "import os, sys; os.environ['AIRFLOW__TFRECORD__DATA_DIR'] = 'data'; sys.path.append('dags')\n"
        "for name in ('flights', 'hand_wired', 'monthly_flights', 'from_yaml'): __import__(name)\n"
        "heavy = {'tensorflow', 'tensorflow_datasets', 'apache_beam', 'pyarrow', 'duckdb'}\n"
        "print('loaded:', heavy & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.stdout.endswith("loaded: set()\n"), done.stderr


def test_airflow_lists_the_provider():
    command = [Path(sys.executable).with_name("airflow"), "providers", "list", "--output", "plain"]
    assert "airflow-tfrecord" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
