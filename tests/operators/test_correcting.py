"""Correcting a run through its conf, or by clearing its last task."""

import dataclasses

import pytest
from airflow.providers.common.compat.sdk import DAG, AirflowFailException

from airflow_tfrecord import Checks, export, operators
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import leftovers, load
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


def mapped(spec):
    with DAG("mapped") as dag:
        prepare = operators.PrepareDatasetOperator(task_id="prepare", spec=spec)
        encode = operators.EncodeSplitOperator.partial(task_id="encode", dataset=prepare.output)
        plan = operators.ShardPlanOperator.partial(task_id="plan").expand(
            encoded=encode.expand(split=["train"]).output
        )
        write = operators.WriteShardsOperator.partial(task_id="write").expand(plan=plan.output)
        finalize = operators.FinalizeSplitOperator.partial(task_id="finalize").expand(written=write.output)
        operators.PublishDatasetOperator(task_id="publish", splits=finalize.output)
    return dag


def cleared_after_a_deploy(run, spec, **changes):
    run.dag = grouped(dataclasses.replace(spec, **changes))
    return run.task("g.publish")


def test_cleared_publish_goes_by_overwrite_as_it_is_now(project):
    spec = project.spec(project.csv("x\n1\n"))
    Run(grouped(spec)).all()
    project.csv("x\n2\n")
    run = Run(grouped(spec))
    with pytest.raises(AirflowFailException, match="other content"):
        run.all()
    assert load(cleared_after_a_deploy(run, spec, overwrite=True)["path"]) == [{"x": 2}]


def test_cleared_publish_goes_by_the_checks_as_they_are_now(project):
    spec = project.spec(project.csv("x\n1\n"), checks=Checks(min_examples=2))
    run = Run(grouped(spec))
    with pytest.raises(AirflowFailException, match="at least 2"):
        run.all()
    for checks, message in [
        (Checks(min_examples=5), "at least 5"),
        (Checks(max_missing={"y": 0}), 'no column "y"'),
        (Checks(disjoint_splits=["x"]), 'disjoint_splits has changed.*Clear the task "g.prepare"'),
    ]:
        with pytest.raises(AirflowFailException, match=message):
            cleared_after_a_deploy(run, spec, checks=checks)
    assert cleared_after_a_deploy(run, spec, checks=None)["changed"]
    assert leftovers(project.data_dir) == []


def test_publish_finds_the_spec_behind_mapped_tasks(project):
    spec = project.spec(project.csv("x\n1\n"))
    outputs = Run(grouped(spec)).all()
    finalized = outputs["g.train.finalize"]
    finalized["build"]["declared_by"] = "prepare"
    publish = mapped(dataclasses.replace(spec, overwrite=True)).get_task("publish")
    assert publish._declared_for([finalized]).final() == (True, Checks())


def test_checks_that_a_subclass_sets_as_it_runs_are_kept(project, monkeypatch):
    class Guarded(operators.PrepareDatasetOperator):
        def execute(self, context):
            self.spec = dataclasses.replace(self.spec, checks=Checks(min_examples=1000))
            return super().execute(context)

    monkeypatch.setattr(operators, "PrepareDatasetOperator", Guarded)
    with pytest.raises(AirflowFailException, match="min_examples"):
        Run(grouped(project.spec(project.csv("x\n1\n")))).all()
