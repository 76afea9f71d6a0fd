"""Correcting a run through its conf, or by clearing its last task."""

import pytest
from airflow.providers.common.compat.sdk import DAG, AirflowFailException

from airflow_tfrecord import Checks, export, operators
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import load
from tests.support.dag_run import Run, grouped

OVERWRITE = "{{ dag_run.conf.get('overwrite', false) }}"


@pytest.mark.parametrize("native", [False, True])
def test_conf_sets_overwrite(project, native):
    spec = project.spec(project.csv("x\n1\n"), overwrite=OVERWRITE)
    dag = grouped(spec, render_template_as_native_obj=native)
    path = Run(dag).all()["g.publish"]["path"]
    project.csv("x\n2\n")
    for conf in {}, {"overwrite": "false"}:
        with pytest.raises(AirflowFailException, match="other content"):
            Run(dag, conf=conf).all()
    for wrong in "no", "", 1, "{% raw %}":
        with pytest.raises(
            AirflowFailException, match=r"overwrite (must be True or False|holds the template)"
        ):
            Run(dag, conf={"overwrite": wrong}).all()
    assert load(path) == [{"x": 1}]
    Run(dag, conf={"overwrite": True}).all()
    assert load(path) == [{"x": 2}]


def test_conf_sets_overwrite_of_an_export(project):
    with DAG("export") as dag:
        operators.ExportTFRecordOperator(
            task_id="export", source=project.csv("x\n1\n"), output=project.data_dir, overwrite=OVERWRITE
        )
    Run(dag).all()
    project.csv("x\n2\n")
    with pytest.raises(AirflowFailException, match="other content"):
        Run(dag).all()
    assert Run(dag, conf={"overwrite": "true"}).all()["export"]["changed"]


@pytest.mark.parametrize("native", [False, True])
def test_conf_sets_or_lifts_a_limit(project, native):
    checks = Checks(min_examples={"train": "{{ dag_run.conf.get('least', 3) }}"}, max_missing="{{ 1 / 2 }}")
    dag = grouped(project.spec(project.csv("x\n1\n2\n"), checks=checks), render_template_as_native_obj=native)
    with pytest.raises(AirflowFailException, match="expected at least 3, found 2"):
        Run(dag).all()
    for wrong in "two", "", 1.5:
        with pytest.raises(AirflowFailException, match="min_examples must be a number"):
            Run(dag, conf={"least": wrong}).all()
    assert Run(dag, conf={"least": None}).all()["g.publish"]["changed"]


def test_template_outside_airflow_is_refused(project):
    source = project.csv("x\n1\n")
    for settings in {"overwrite": OVERWRITE}, {"checks": Checks(stable_schema=OVERWRITE)}:
        assert "only a task in Airflow" in project.refusal(source, InvalidSpecError, **settings)
    with pytest.raises(InvalidSpecError, match="only a task in Airflow"):
        export(source=source, output=project.data_dir, overwrite=OVERWRITE)
