"""Builds on a real Dask cluster and through Beam's portable job service, with data in the GCS emulator."""

import os
import sys
import threading
import time

import pytest
from click.testing import CliRunner

from airflow_tfrecord import sources
from airflow_tfrecord.cli import main
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError, WorkerError
from airflow_tfrecord.stages.prepare import prepare_dataset
from tests.support.buckets import new_bucket
from tests.support.building import files_of, head
from tests.support.clusters import dask_cluster, job_service
from tests.support.every_source import every_spec
from tests.support.loopback import wait_until

# As in a DAG file, beside a module that no worker has.
OWN_CODE = """
import apache_beam as beam
import beside_the_dag
from airflow_tfrecord import sources

class Doubled(beam.DoFn):
    def process(self, n):
        yield n, {"x": beside_the_dag.double(n)}

def examples(n):
    yield n, {"x": beside_the_dag.double(n)}

splits = {
    "a": sources.Beam(beam.Create(range(5)) | beam.ParDo(Doubled())),
    "b": sources.Generator(examples, args=range(5)),
}
"""


@pytest.fixture(scope="module", params=["DaskRunner", "PortableRunner"])
def cluster(request, gcs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with (dask_cluster if request.param == "DaskRunner" else job_service)(folder) as started:
        yield {"runner": request.param, "beam_options": started[1] if isinstance(started, tuple) else started}


@pytest.fixture
def root(gcs):
    gcs.reset()
    return new_bucket(gcs)


@pytest.fixture
def table(project, root):
    """Upload a table in 12 files, and return what a local build makes of it."""
    for part in range(12):
        ids = range(part * 3000, (part + 1) * 3000)
        file = project.parquet({"id": ids, "text": [f"row {n}" for n in ids]}, f"t/{part:02}.parquet").path
        (root / "in" / file.name).write([file.read_bytes()])
    return files_of(
        project.build(sources.Parquet(project.folder / "in/t", key="id"), version="1.0.0", num_shards=6)
    )


def test_both_dask_workers_work_and_a_killed_one_changes_no_byte(project, gcs, root, table, tmp_path):
    from distributed import get_task_stream

    runs = []

    def kill_in_the_middle(request):
        if request.method == "POST" and request.mentions(".run"):
            runs.append(request)
            if len(runs) == 8:
                workers[0].kill()

    with dask_cluster(tmp_path / "cluster") as (client, options, workers), get_task_stream(client) as stream:
        # A worker that is still importing when the job starts would get no share of so small a job.
        client.run(exec, "import apache_beam, airflow_tfrecord.stages.build, airflow_tfrecord.storage.gcs")
        gcs.fault = kill_in_the_middle
        settings = {"version": "1.0.0", "data_dir": f"{root}/data", "num_shards": 6, "beam_options": options}
        dataset = project.build(sources.Parquet(f"{root}/in", key="id"), runner="DaskRunner", **settings)
        assert list(client.run(eval, "'airflow' in __import__('sys').modules").values()) == [False]
        assert workers[0].poll() is not None
    assert len({task["worker"] for task in stream.data if "dofn" in str(task["key"])}) == 2
    assert files_of(dataset) == table


def test_command_line_build_gives_the_local_bytes(cluster, root, table):
    options = [f"--beam-option={name}={value}" for name, value in cluster["beam_options"].items()]
    flags = [f"--data-dir={root}/data", f"--split=train={root}/in", "--key=id", "--num-shards=6", *options]
    result = CliRunner().invoke(
        main, ["build", "shop", "--version=1.0.0", f"--beam-option=runner={cluster['runner']}", *flags]
    )
    assert result.exit_code == 0, result.output
    assert "Writing train: starting a job" in result.output
    assert files_of(f"{root}/data/shop/1.0.0") == table


def test_every_source_step_and_split_rule_gives_the_local_bytes_on_dask(project, tmp_path):
    with dask_cluster(tmp_path / "cluster") as (_, options, _):
        on_dask = {"data_dir": project.folder / "dask", "runner": "DaskRunner", "beam_options": options}
        for name, settings in every_spec(project).items():
            local = project.build(name=name, version="1.0.0", **settings)
            assert files_of(project.build(name=name, version="1.0.0", **settings | on_dask)) == files_of(
                local
            )


def test_users_own_files_travel_with_the_job(cluster, project, root, monkeypatch):
    project.file("beside_the_dag.py", "def double(n):\n    return 2 * n\n")
    project.file("the_dag.py", OWN_CODE)
    monkeypatch.syspath_prepend(project.folder / "in")
    for name in ("the_dag", "beside_the_dag"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    splits = __import__("the_dag").splits
    dataset = project.ordered(splits=splits | {"again": splits["a"]}, data_dir=f"{root}/data", **cluster)
    assert head(dataset, "a") == head(dataset, "b") == [{"x": 2 * n} for n in range(5)]


def test_errors_of_workers_arrive_whole(cluster, project):
    def examples():
        raise ConnectionError("the warehouse is down")

    assert 'row 2: "x" in column' in project.refusal(
        project.csv("n\n1\nx\n"), features={"n": "int64"}, **cluster
    )
    assert "the warehouse is down" in project.refusal(sources.Generator(examples), WorkerError, **cluster)


@pytest.mark.skipif(
    not os.path.exists("/proc/self/cwd"), reason="needs a path that differs between processes"
)
@pytest.mark.parametrize("unseen", ["data", "in"])
def test_local_folder_that_the_workers_cannot_see_is_a_clear_error(cluster, project, monkeypatch, unseen):
    project.parquet({"x": [1]})
    monkeypatch.chdir(project.folder)
    at = {name: f"{'/proc/self/cwd' if name == unseen else project.folder}/{name}" for name in ("data", "in")}
    message = project.refusal(sources.Parquet(at["in"]), InvalidSpecError, data_dir=at["data"], **cluster)
    assert f"a worker cannot see /proc/self/cwd/{unseen}" in message


def test_killed_task_takes_its_work_off_the_dask_cluster(project, tmp_path):
    def slow(part):
        (tmp_path / f"{part}.started").touch()
        time.sleep(1)
        yield part, {"x": 1}

    with dask_cluster(tmp_path / "cluster") as (client, options, _):
        spec = project.spec(
            sources.Generator(slow, args=range(60)), runner="DaskRunner", beam_options=options
        )
        with Engine(None, spec._runner) as engine:
            threading.Thread(
                target=lambda: (wait_until(lambda: any(tmp_path.glob("*.started"))), engine.kill())
            ).start()
            with pytest.raises(WorkerError, match="killed"):
                prepare_dataset(spec, engine)
        wait_until(lambda: not any(client.processing().values()), 10)
        assert len(list(tmp_path.glob("*.started"))) < 30
