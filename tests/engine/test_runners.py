import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.runner import Runner
from tests.support.dag_run import Run, grouped


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runner": "FlinkRunner"}, "job_endpoint"),
        ({"runner": "Ray"}, 'no runner "Ray"'),
        ({"runner": "dask", "beam_options": {"runner": "DataflowRunner"}}, "two runners"),
        ({"beam_options": {"s3_secret_access_key": "x"}}, "looks like a secret"),
        ({"beam_options": {"environment_options": ["DB_PASSWORD=x"]}}, "looks like a secret"),
        ({"beam_options": {"dask_client_address": "tcp://me:x@scheduler"}}, "looks like a secret"),
        ({"beam_options": {"azure_connection_string": "x"}}, "looks like a secret"),
        ({"beam_options": {"environment_options": ["docker_env=AWS_SECRET=/x"]}}, "looks like a secret"),
        ({"beam_options": {"x": object()}}, "must be a dict from"),
        ({"worker_memory": 1024}, "at least 600000000"),
        ({"runner": "DaskRunner"}, "dask_client_address"),
        ({"runner": "PortableRunner"}, "job_endpoint"),
        ({"beam_options": {"temp_locaton": "gs://tokens/x"}}, 'Did you mean "temp_location"?'),
        ({"beam_options": {"num_workers": "many"}}, "invalid int value"),
    ],
)
def test_wrong_setting_is_refused(project, settings, message):
    assert message in project.refusal(project.csv("x\n1\n"), InvalidSpecError, **settings)


def test_options_add_up_unless_they_are_for_another_runner():
    site = Runner.of("DataflowRunner", {"project": "a", "region": "b"})
    assert Runner.of(None, {"--region": "c"}).over(site) == Runner(
        "DataflowRunner", {"project": "a", "region": "c"}
    )
    assert Runner.of("local", {}).over(site) == Runner("FnApiRunner")
    assert Runner.of("dataflow", {}).over(Runner.of("local", {"x": 1}), site) == site


def test_operator_overrules_the_spec_which_overrules_the_site(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__TFRECORD__RUNNER", "PortableRunner")
    monkeypatch.setenv("AIRFLOW__TFRECORD__BEAM_OPTIONS", '{"s3_secret_access_key": "hush"}')
    source = sources.CSV(project.file("t.csv", "x\n1\n"))
    with pytest.raises(Exception, match="PortableRunner needs"):
        Run(grouped(project.spec(source))).all()
    stage_args = {"encode": {"runner": "{{ 'local' }}"}}
    run = Run(grouped(project.spec(source, runner="DaskRunner"), {"stage_args": stage_args}))
    with pytest.raises(Exception, match="DaskRunner needs"):
        run.all()
    assert "g.train.plan" in run.xcoms
    assert "hush" not in str(run.xcoms)


@pytest.mark.parametrize("kind", [sources.CSV, sources.Text, sources.Files])
def test_list_of_paths_does_not_travel_in_a_jobs_graph(project, monkeypatch, kind):
    works, usual = [], Engine.run
    monkeypatch.setattr(Engine, "run", lambda self, job: works.append(job.work) or usual(self, job))
    paths = [project.file(f"listed-{n}.csv", f"x\n{n}\n") for n in range(3)]
    project.build(kind(paths))
    assert works
    assert not [work for work in works if b"listed-" in pickling.dumps(work, for_cluster=True)]
