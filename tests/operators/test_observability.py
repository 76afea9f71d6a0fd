"""What the tasks log and count."""

import logging
from collections import Counter
from types import SimpleNamespace

import pytest
from airflow.providers.common.compat.sdk import DAG, AirflowFailException

from airflow_tfrecord import Checks, sources
from airflow_tfrecord.operators import ExportTFRecordOperator
from airflow_tfrecord.provider import sdk
from tests.support.dag_run import Run, grouped


@pytest.fixture
def metrics(monkeypatch):
    counts = Counter()

    def add(name, amount, tags):
        counts[tags["dataset"], tags["stage"], name.removeprefix("tfrecord.")] += amount

    stats = SimpleNamespace(incr=add, timing=lambda name, took, tags: add(name, took.total_seconds(), tags))
    monkeypatch.setattr(sdk, "Stats", stats)
    return counts


def test_each_task_says_what_it_read_and_wrote_and_counts_it(project, metrics, caplog):
    source = project.csv("x,y\n1,0.1\n2,0.2\nbad,0.3\n")
    run = Run(grouped(project.spec(source, features={"x": "int64"}, max_bad_records=1)))
    logs = {}
    for task in run.dag.topological_sort():
        caplog.clear()
        with caplog.at_level(logging.INFO, "airflow_tfrecord"):
            result = run.task(task.task_id)
        logs[task.stage] = caplog.text
    assert f"Read 2 rows for train from CSV: 1 file, 24 bytes, in {project.folder / 'in'}" in logs["prepare"]
    assert "Wrote 2 examples" in logs["encode"]
    assert all("Read" in text and f"{project.data_dir}/shop/.staging/" in text for text in logs.values())
    assert all(part in logs["publish"] for part in ("train: 2 examples", "set aside: 1", result["path"]))

    size = result["splits"]["train"]["num_bytes"]
    assert all(metrics.pop(("shop", stage, "duration")) > 0 for stage in logs)
    assert {key[1:]: amount for key, amount in metrics.items()} == {
        ("prepare", "examples"): 2,
        ("prepare", "bytes"): 24,
        **{(stage, "examples"): 2 for stage in ("encode", "write", "publish")},
        **{(stage, "bytes"): size for stage in ("encode", "write", "publish")},
        **{(stage, "bad_records"): 1 for stage in ("prepare", "publish")},
    }


def test_cache_hits_count_once_for_all_splits_of_a_source(project, metrics):
    for day, hits in (1, 0), (2, 1), (3, 3):
        project.csv("x\n" + "".join(f"{day}{n}\n" for n in range(50)), f"{day}.csv")
        settings = {"source": sources.CSV(project.folder / "in", key="x"), "ratios": {"train": 1, "test": 1}}
        Run(grouped(project.spec(version=f"{day}.0.0", cache_dir=project.folder / "cache", **settings))).all()
        assert metrics["shop", "encode", "cache_hits"] == hits


def test_failed_checks_are_counted(project, metrics):
    checks = Checks(min_examples=5, max_missing=0)
    with pytest.raises(AirflowFailException, match="fails its checks"):
        Run(grouped(project.spec(project.csv("x,y\n1,\n2,3\n"), checks=checks))).all()
    assert (metrics["shop", "publish", "failed_checks"], metrics["shop", "publish", "examples"]) == (2, 0)


def test_export_is_tagged_with_its_folder(project, metrics):
    with DAG("export") as dag:
        ExportTFRecordOperator(task_id="it", source=project.csv("x\n1\n"), output=project.folder / "a b,c=d")
    Run(dag).all()
    assert metrics["a_b_c_d", "export", "examples"] == 1
