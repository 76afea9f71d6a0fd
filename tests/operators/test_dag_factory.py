import json
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import AirflowFailException
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import latest_version
from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.dag_factory import dags_from_folder
from airflow_tfrecord.dag_factory.arguments import duration
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.dag_run import Run

SPEC = "name: shop\nversion: 1.0.0\ndata_dir: ../data\nsplits: {train: {kind: csv, path: a.csv}}\n"


def page(context):
    pass


def test_folder_of_yaml_files_becomes_dags(project):
    project.file("plain.yml", SPEC)
    section = "dag:\n  dag_id: nightly\n  schedule: '@daily'\n  start_date: 2026-01-01\n"
    section += "  stage_args: {encode: {pool: big}}"
    folder = project.file("scheduled.yaml", SPEC + section).parent
    plain, nightly = dags_from_folder(folder, default_args={"retries": 4})
    assert (plain.dag_id, nightly.dag_id, nightly.start_date.year) == ("plain", "nightly", 2026)
    assert {task.task_id for task in nightly.tasks if task.pool == "big"} == {"build.train.encode"}
    assert {task.retries for task in plain.tasks} == {4}


def test_file_adds_to_the_platforms_alerts(project):
    section = """dag:
      dagrun_timeout: 1d
      on_failure_callback: json:loads
      default_args: {retries: 1, execution_timeout: 1h 30m, on_failure_callback: "json:dumps"}
      stage_args: {write: {on_failure_callback: ["json:loads"], retry_delay: 90}}
    """
    platform = {"owner": "platform", "retries": 4, "on_failure_callback": page}
    folder = project.file("a.yaml", SPEC + section).parent
    [dag] = dags_from_folder(folder, default_args=platform, on_failure_callback=page)
    plan, write = (dag.get_task(f"build.train.{stage}") for stage in ("plan", "write"))
    assert (plan.owner, plan.retries, plan.execution_timeout) == ("platform", 1, timedelta(minutes=90))
    assert plan.on_failure_callback == [page, json.dumps]
    assert (write.on_failure_callback, write.retry_delay.seconds) == ([page, json.dumps, json.loads], 90)
    assert (dag.on_failure_callback, dag.dagrun_timeout) == ([page, json.loads], timedelta(days=1))
    assert platform == {"owner": "platform", "retries": 4, "on_failure_callback": page}


@given(st.integers(0, 999), st.integers(0, 999), st.sampled_from(["{}h{}m", "{} Hours {} min", "PT{}H{}M"]))
def test_durations_in_each_spelling(hours, minutes, spelling):
    assert duration(spelling.format(hours, minutes)) == timedelta(hours=hours, minutes=minutes)


@pytest.mark.parametrize("written", ["", "2", "1M", "3 months", "h", -1, True, 1e30, "-PT1H", [1]])
def test_what_is_no_duration_is_refused(written):
    with pytest.raises(InvalidSpecError, match="no duration"):
        duration(written)


def test_schedule_on_assets_or_an_interval(project):
    section = (
        "dag: {schedule: [{name: a}, {any: [{name: b, alias: live}, 's3://raw/c']}], start_date: 2026-01-01}"
    )
    project.file("assets.yaml", SPEC + section)
    folder = project.file("interval.yaml", SPEC + "dag: {schedule: 6h, start_date: 2026-01-01}").parent
    on_assets, on_interval = dags_from_folder(folder)
    condition = getattr(on_assets.timetable, "dataset_condition", None) or on_assets.timetable.asset_condition
    first, either = condition.objects
    assert (type(condition).__name__[-3:], type(either).__name__[-3:]) == ("All", "Any")
    assert [asset.uri for asset in (first, *either.objects)] == [
        dataset_asset(name="a", data_dir=project.data_dir).uri,
        dataset_asset(name="b", alias="live", data_dir=project.data_dir).uri,
        "s3://raw/c",
    ]
    assert getattr(on_interval, "schedule_interval", None) or on_interval.schedule == timedelta(hours=6)


def test_sensor_build_promotion_and_retention_run_in_order(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__TFRECORD__CACHE_DIR", str(project.folder / "cache"))
    source = project.csv("x\n1\n", "a.csv")
    project.build(source, name="users")
    for version in ("1.0.0", "2.0.0"):
        project.build(source, config="of_another_team", version=version)
    old = project.build(source, version="0.1.0")
    section = """cache_dir: false\ndag:
      wait_for: [{name: users, timeout: 2h, hold: 1h}]
      promote: production
      retention: {keep: 1, abandoned_after: 2d}
    """
    [dag] = dags_from_folder(project.file("a.yaml", SPEC + section).parent)
    done = Run(dag).all()
    assert (next(iter(done)), *list(done)[-2:]) == ("wait_1", "promote", "clean")
    assert dag.get_task("wait_1").downstream_task_ids == {"build.prepare"}
    assert dag.get_task("clean").upstream_task_ids == {"promote"}
    promoted = latest_version(name="shop", data_dir=project.data_dir, alias="production")
    assert (promoted, done["clean"]["versions"]) == (done["build.publish"]["path"], [old.path])
    assert not (project.folder / "cache").exists()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (SPEC + "dag: {shedule: x}", "dag: .*shedule"),
        (SPEC + "dag: {stage_args: {encod: {}}}", "dag: .*encod"),
        (SPEC + "dag: {stage_args: {encode: {pol: big}}}", "dag: .*pol"),
        (SPEC + "dag: {schedule: 'every day', start_date: 2026-01-01}", "dag: "),
        (SPEC + "dag: {schedule: []}", "schedule: .*empty"),
        (SPEC + "dag: {default_args: {on_failure_callback: page}}", "on_failure_callback: .*imported"),
        (SPEC + "dag: {default_args: {on_failure_callback: 'math:pi'}}", "not a function"),
        (SPEC + "dag: {default_args: {execution_timeout: soon}}", "execution_timeout: .*no duration"),
        (SPEC + "dag: {wait_for: {kind: 'json:loads'}}", "wait_for: .*not a sensor"),
        (SPEC + "dag: {promote: Production!}", "promote: .*alias"),
        (SPEC + "dag: {retention: {keep: 0}}", "retention: .*keep"),
        (SPEC + "dag: {stage_args: {encode: {executor: Nope}}}", "executor: .*Nope"),
        (SPEC + "dag: {default_args: {weight_rule: nope}}", "weight_rule: .*nope"),
        (SPEC + "dag: {on_failure_callback: 'exits:page'}", "SystemExit"),
        (SPEC + "dag: {dag_id: a}", "Another file"),
        (SPEC + "shufle: false\ndag: {dag_id: z}", "shufle"),
        (SPEC + "dag: {dag_id: 'no spaces'}", "dag: "),
        (SPEC + "shufle: false", "shufle"),
        ("name: [", "as YAML"),
    ],
)
def test_wrong_file_shows_its_error_and_leaves_the_others(project, monkeypatch, text, named):
    monkeypatch.syspath_prepend(project.file("exits.py", "raise SystemExit").parent)
    for name in ("a.yaml", "z.yaml"):
        project.file(name, SPEC)
    first, wrong, last = dags_from_folder(project.file("bad.yaml", text).parent)
    assert [(dag.dag_id, len(dag.tasks)) for dag in (first, last)] == [("a", 6), ("z", 6)]
    assert ("invalid-spec" in wrong.tags, "bad.yaml" in wrong.description) == (True, True)
    with pytest.raises(AirflowFailException, match=rf"(?s)bad\.yaml.*{named}"):
        Run(wrong).all()


@pytest.mark.parametrize("mistake", ["}}\nshufle: false", ", execution_timeout: 2hrs}}", "}, tagz: [a]}"])
def test_wrong_file_keeps_its_schedule_and_alerts(project, mistake):
    section = "dag: {dag_id: nightly, schedule: 3600, catchup: true, start_date: 2026-01-01, "
    section += "default_args: {email: team@localhost, on_failure_callback: 'json:dumps'"
    platform = {"on_failure_callback": page, "email": "a@localhost, b@localhost"}
    [dag] = dags_from_folder(project.file("a.yaml", SPEC + section + mistake).parent, default_args=platform)
    [task] = dag.tasks
    assert (dag.dag_id, dag.timetable.can_be_scheduled, dag.catchup) == ("nightly", True, True)
    assert task.on_failure_callback == [page, json.dumps]
    assert task.email == ["a@localhost", "b@localhost", "team@localhost"]


def test_promotion_takes_the_connection_of_the_data_dirs_url_but_no_password(project):
    for name, user in {"a": "lake", "b": "key:sesame"}.items():
        text = SPEC.replace("../data", f"'s3://{user}@bucket/{{{{ params.team }}}}'") + "dag: {promote: live}"
        folder = project.file(f"{name}.yaml", text).parent
    named, with_password = dags_from_folder(folder)
    assert named.get_task("promote").conn_id == "lake"
    assert "holds a password" in with_password.description
    assert "sesame" not in with_password.description


def test_sensor_of_any_class_may_come_before_the_build(project):
    section = "dag: {wait_for: {kind: 'airflow_tfrecord.sensors:DatasetVersionSensor', name: a, timeout: 1m}}"
    [dag] = dags_from_folder(project.file("a.yaml", SPEC + section).parent)
    sensor = dag.get_task("wait_1")
    assert (sensor.timeout, sensor.downstream_task_ids) == (60, {"build.prepare"})
