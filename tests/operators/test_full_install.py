"""Tasks that do their work in the interpreter that the site names."""

import json
import logging
import os
import sys
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass

import pytest
from airflow.providers.common.compat.sdk import DAG, AirflowFailException, AirflowSkipException

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError, WorkerError
from airflow_tfrecord.operators import PrepareDatasetOperator
from airflow_tfrecord.provider import sdk
from airflow_tfrecord.provider.full_install import child, parent
from airflow_tfrecord.provider.full_install.messages import Order
from airflow_tfrecord.provider.full_install.parent import run_in_full_install
from airflow_tfrecord.tasks.task import Count, Task
from tests.support.building import files_of
from tests.support.dag_run import Run, grouped


@pytest.fixture(autouse=True)
def _elsewhere(monkeypatch):
    monkeypatch.setenv("AIRFLOW__TFRECORD__PYTHON", sys.executable)


def test_build_is_the_same_and_its_log_is_the_tasks(project, caplog):
    source = project.csv("x\n1\n2\n")
    run = Run(grouped(project.spec(source)))
    with caplog.at_level(logging.INFO, "airflow_tfrecord"):
        published = run.all()["g.publish"]
    here = project.build(source, version="1.0.0", data_dir=project.folder / "here")
    assert files_of(published["path"]) == files_of(here)
    assert "train: 2 examples" in caplog.text
    assert len(run.events) == 1
    assert not (project.data_dir / "shop/.staging").exists()


@pytest.mark.parametrize(
    ("text", "skips", "error"),
    [
        (None, False, MissingInputError),
        (None, True, AirflowSkipException),
        ("x\n", False, AirflowFailException),
    ],
)
def test_errors_are_retried_skipped_or_final_as_in_the_task(project, text, skips, error):
    source = project.csv(text) if text else sources.CSV(project.folder / "late.csv")
    with DAG("failing") as dag:
        PrepareDatasetOperator(task_id="it", spec=project.spec(source), skip_if_empty=skips)
    with pytest.raises(error):
        Run(dag).all()


def test_connections_and_variables_come_over_the_socket(monkeypatch):
    class Known:
        get_connection = staticmethod(lambda conn_id: Known)
        as_json = staticmethod(lambda: json.dumps({"conn_type": "generic", "password": "open sesame"}))
        get = staticmethod(lambda name, default: f"value of {name}")

    def work(task):
        from airflow_tfrecord.provider.sdk import Variable
        from airflow_tfrecord.sources.connections import connection_of

        task.count(examples=3)
        return connection_of("db").password, Variable.get("day"), "sesame" in str(os.environ), os.getpid()

    for name in ("BaseHook", "Variable"):
        monkeypatch.setattr(sdk, name, Known)
    events = []
    *found, pid = run_in_full_install(Task(tell=events.append), work)
    assert (found, events) == (["open sesame", "value of day", False], [Count("examples", 3)])
    assert pid != os.getpid()


@pytest.mark.parametrize("how", ["on_kill", "timeout"])
def test_stopped_work_gets_to_clean_up(tmp_path, how):
    def work(task):
        try:
            task.count(started=1)
            time.sleep(60)
        finally:
            time.sleep(0.2)
            (tmp_path / "rolled back").touch()

    def stop(event):
        if how == "timeout":
            raise TimeoutError
        threading.Thread(target=task.on_kill).start()

    task = Task(tell=stop)
    with pytest.raises(TimeoutError if how == "timeout" else WorkerError):
        run_in_full_install(task, work)
    assert (tmp_path / "rolled back").exists()


@pytest.mark.parametrize(
    ("work", "message"),
    [(lambda _: os._exit(3), "ended with status 3"), (lambda _: 1 / 0, "ZeroDivisionError")],
)
def test_crash_can_be_retried(work, message):
    with pytest.raises(WorkerError, match=message):
        run_in_full_install(Task(), work)


@pytest.mark.parametrize(
    ("python", "release", "message"),
    [
        ("nowhere/python", None, "cannot be run"),
        ("true", "99.0", "has no full install"),
        (sys.executable, "99.0", "which has airflow-tfrecord 0"),
        ("", None, "has only airflow-tfrecord-slim"),
    ],
)
def test_task_without_a_full_install_says_what_to_install(monkeypatch, python, release, message):
    monkeypatch.setenv("AIRFLOW__TFRECORD__PYTHON", python)
    monkeypatch.setattr(parent, "is_slim", lambda: True)
    monkeypatch.setattr(parent, "release", lambda: release)
    with pytest.raises(InvalidSpecError, match=message):
        run_in_full_install(Task(), print)


def test_code_of_another_python_is_refused_and_plain_data_is_not():
    assert child._loaded(Order(parent.pickling.dumps([len, 1]), (3, 0), [])) == [len, 1]
    with pytest.raises(InvalidSpecError, match="module beside the DAG file"):
        child._loaded(Order(parent.pickling.dumps(lambda: 1), (3, 0), []))


@pytest.mark.parametrize("error", [None, AirflowSkipException, AirflowFailException])
def test_source_of_the_dag_file_is_read_and_may_skip_or_fail_its_task(project, error):
    name = error and error.__name__

    @dataclass(frozen=True, kw_only=True, repr=False)
    class Own(sources.CustomSource):
        day: str

        def parts(self):
            from airflow_tfrecord.provider import sdk

            if name:
                raise getattr(sdk, name)("Not today")
            return ["all"]

        def batches(self, part):
            import pyarrow as pa

            yield pa.table({"day": [self.day]})

    with DAG("own") as dag:
        PrepareDatasetOperator(task_id="it", spec=project.spec(Own(day="Monday")))
    with pytest.raises(error, match="Not today") if error else nullcontext():
        assert Run(dag).task("it")["dataset"] == "shop"
