"""Builds under a real scheduler with LocalExecutor."""

import re
import threading
from contextlib import suppress

import psutil
import psycopg
import pytest

from airflow_tfrecord import sources
from tests.support.airflow import SECRETS
from tests.support.buckets import new_bucket
from tests.support.building import files_of, leftovers, load
from tests.support.loopback import wait_until
from tests.support.processes import is_running
from tests.support.stages import everything_in

TABLE = "id\n" + "".join(f"{n}\n" for n in range(800))


def test_generator_defined_in_the_dag_file_and_clearing_after_publishing(airflow, project):
    run = airflow.trigger("generated", data_dir=str(project.data_dir))
    assert run.wait() == "success", run.log()

    path = run.xcom("build.publish")["path"]
    assert sorted((row["n"], row["square"]) for row in load(path)) == [(n, n * n) for n in range(100)]
    assert sorted(row["n"] for row in load(path, "test")) == list(range(1000, 1050))
    assert sum(run.xcom("build.train.encode")["bucket_lengths"]) == 100
    assert run.xcom("build.train.finalize")["shard_lengths"] == [50, 50]
    assert "Encoding train: 100 examples" in run.log("build.train.encode")
    published = files_of(path)

    run.clear("build.train.write")
    assert wait_until(lambda: run.task("build.train.write")["state"] == "failed", every=1)
    assert 'Clear the task \\"build.prepare\\"' in run.log("build.train.write")
    run.wait()
    run.clear("build.prepare", downstream=True)
    assert run.wait() == "success", run.log()
    assert not run.xcom("build.publish")["changed"]
    assert (files_of(path), leftovers(project.data_dir)) == (published, [])


def test_bad_input_is_not_retried_and_missing_input_is(airflow, project):
    bad = airflow.trigger(
        "table", data_dir=str(project.data_dir), path=str(project.file("a.csv", TABLE + "7\n"))
    )
    late = airflow.trigger("table", data_dir=str(project.data_dir), path=str(project.folder / "late.csv"))
    assert (bad.wait(), late.wait()) == ("failed", "failed")
    assert (bad.task("build.train.encode")["try_number"], late.task("build.prepare")["try_number"]) == (1, 2)
    assert "Duplicate key 7" in bad.log()
    assert "No input file was found" in late.log()
    assert not list(project.data_dir.rglob("dataset_info.json"))


def test_retry_after_sigkill_in_the_middle_of_writing_keeps_the_finished_shards(airflow, project, s3):
    root, release = new_bucket(s3), threading.Event()

    def hold_the_later_shards(request):
        if request.method == "PUT" and re.search(r"0000[4-7]-of-00008", request.path):
            release.wait(300)

    def shards():
        return {name: identity for name, identity in everything_in(root).items() if "/receipts/" in name}

    s3.fault = hold_the_later_shards
    path = project.file("t.csv", TABLE)
    run = airflow.trigger("table", data_dir=root.url, path=str(path))
    try:
        wait_until(lambda: len(shards()) == 4, 300, every=1)
        task = run.process("build.train.write")
        family = task.children(recursive=True)
        task.kill()
        wait_until(lambda: not any(map(is_running, family)), 20)
    finally:
        s3.reset()
        release.set()

    assert run.wait() == "success", run.log()
    assert (len(family), run.task("build.train.write")["try_number"]) == (3, 2)
    assert "kept 4 of 8 shards" in run.log("build.train.write")
    written = [re.search(r"/shards/.*(\d{5})-of", r.path) for r in s3.requests if r.method == "PUT"]
    assert {int(shard[1]) for shard in written if shard} == {4, 5, 6, 7}
    clean = project.build(sources.CSV(path, key="id"), name="table", num_shards=8)
    assert files_of(root / "table/1.0.0") == files_of(clean)


@pytest.mark.parametrize("how", ["marked failed", "SIGTERM", "timeout"])
def test_killed_task_leaves_no_process(airflow, project, how):
    dag_id = "timed_out" if how == "timeout" else "stuck"
    run = airflow.trigger(dag_id, data_dir=str(project.data_dir), folder=str(project.folder))
    [started] = wait_until(lambda: list(project.folder.glob("*.pid")), 120)
    task = run.process("build.prepare")
    family = task.children(recursive=True)
    assert int(started.stem) in [process.pid for process in family]

    if how == "marked failed":
        run.mark_failed("build.prepare")
    elif how == "SIGTERM":
        task.terminate()
    wait_until(lambda: not any(map(is_running, [task, *family])), 60)
    assert run.wait() == "failed"


@pytest.mark.parametrize(("source_conn", "output_conn"), [("gs", "s3"), ("s3", "gs")])
def test_connections_reach_the_workers_and_nothing_else(
    airflow, database, project, gcs, s3, source_conn, output_conn
):
    fronts = {"gs": gcs, "s3": s3}
    buckets = {conn: new_bucket(front) for conn, front in fronts.items()}
    source = project.parquet({"x": range(100)})
    (buckets[source_conn] / "table.parquet").write([source.path.read_bytes()])
    exposed = []

    def note_what_others_could_see(request):
        exposed.append(request.body.decode(errors="replace"))
        for process in airflow.scheduler.children(recursive=True) if request.mentions(".run") else []:
            with suppress(psutil.Error):
                exposed.append(" ".join(process.cmdline()))

    for conn, front in fronts.items():
        front.credentials = {buckets[conn].name: SECRETS[conn]}
        front.fault = note_what_others_could_see
    conf = {"path": f"{buckets[source_conn]}/*.parquet", "data_dir": buckets[output_conn].url}
    run = airflow.trigger("connected", source_conn=source_conn, output_conn=output_conn, **conf)
    state = run.wait()
    for front in fronts.values():
        front.reset()

    assert state == "success", run.log()
    assert files_of(buckets[output_conn] / "connected/1.0.0") == files_of(
        project.build(source, name="connected")
    )
    assert any("engine.local.child" in text for text in exposed)
    exposed += [path.read_text(errors="replace") for path in airflow.home.rglob("*.log")]
    with psycopg.connect(database) as connection:
        for table in ("xcom", "rendered_task_instance_fields", "task_instance", "log"):
            rows = connection.execute(f"SELECT row::text FROM {table} AS row").fetchall()
            assert rows, table
            exposed += [text for [text] in rows]
    assert [
        secret for secret in [*SECRETS.values(), "PRIVATE KEY"] if any(secret in text for text in exposed)
    ] == []


def test_connection_that_is_not_found_is_retried_as_airflow_says_the_same_in_an_outage(airflow, project):
    conf = {"path": "s3://bucket/x", "data_dir": str(project.data_dir), "output_conn": "s3"}
    run = airflow.trigger("connected", source_conn="nobody", **conf)
    assert (run.wait(), run.task("build.prepare")["try_number"]) == ("failed", 2)
    assert "is not defined" in run.log()


def test_query_goes_through_the_hook_of_its_connection(airflow, project):
    run = airflow.trigger("queried", data_dir=str(project.data_dir))
    assert run.wait() == "success", run.log()
    assert load(run.xcom("build.publish")["path"]) == [{"id": b"42"}]
