"""A version's life, on Celery. Airflow has only the slim distribution, and these tests have the full one."""

import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import tensorflow_datasets as tfds
from click.testing import CliRunner

from airflow_tfrecord import latest_version
from airflow_tfrecord.cli import main
from tests.support.airflow import running_airflow
from tests.support.loopback import free_port, is_listening, wait_until
from tests.support.postgres import running_postgres
from tests.support.slim import ROOT, install_slim

REQUIREMENTS = [
    "apache-airflow[statsd]",
    "apache-airflow-providers-celery",
    "redis",
    "asyncpg",
    "psycopg2-binary",
]


@pytest.fixture
def statsd():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        yield server


@pytest.fixture
def airflow(project, statsd):
    if shutil.which("redis-server") is None:
        pytest.skip("Redis is not installed")
    venv, home, port = project.folder / "venv", project.folder / "airflow", free_port()
    assert install_slim(venv, REQUIREMENTS, ["--constraint", ROOT / "constraints.txt"]) < 50_000_000
    home.mkdir()
    with ExitStack() as stack:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        redis = stack.enter_context(subprocess.Popen(command, cwd=home, stdout=subprocess.DEVNULL))
        stack.callback(redis.kill)
        wait_until(lambda: is_listening(port))
        settings = {
            "CORE__EXECUTOR": "CeleryExecutor",
            "DATABASE__SQL_ALCHEMY_CONN": stack.enter_context(running_postgres()),
            "CELERY__BROKER_URL": f"redis://127.0.0.1:{port}/0",
            "CELERY__RESULT_BACKEND": f"redis://127.0.0.1:{port}/1",
            "CELERY__WORKER_CONCURRENCY": 3,
            "CELERY__SYNC_PARALLELISM": 1,
            "METRICS__STATSD_ON": True,
            "METRICS__STATSD_HOST": "127.0.0.1",
            "METRICS__STATSD_PORT": statsd.getsockname()[1],
            "METRICS__STATSD_INFLUXDB_ENABLED": True,
            "METRICS__METRICS_ALLOW_LIST": "tfrecord",
            "TFRECORD__DATA_DIR": project.data_dir,
            "TFRECORD__PYTHON": sys.executable,
        }
        environment = {f"AIRFLOW__{name}": str(value) for name, value in settings.items()}
        environment["AIRFLOW_VAR_TRAINER"] = sys.executable
        dags = Path(__file__).parent / "celery_dags"
        yield stack.enter_context(
            running_airflow(home, dags, environment, "celery worker", programs=venv / "bin")
        )


@pytest.mark.timeout(1500)
def test_build_promote_train_clean_roll_back_and_withdraw(airflow, project, statsd):
    def succeeded(*runs):
        for run in runs:
            assert run.wait() == "success", run.log()
        return runs

    def built(*versions):
        files = [project.file(f"{n}.csv", "x\n" + "1\n" * n) for n in versions]
        runs = [
            airflow.trigger("trips", version=f"{n}.0.0", path=str(file))
            for n, file in zip(versions, files, strict=True)
        ]
        return [run.xcom("build.publish")["path"] for run in succeeded(*runs)]

    def promoted(path):
        [run] = succeeded(airflow.trigger("promote", path=path))
        return run.xcom("promote")["previous"]

    def command(*words):
        return CliRunner().invoke(main, words)

    oldest, good, bad = built(1, 2, 3)
    assert promoted(good) is None
    [training] = wait_until(lambda: airflow.runs_of("train"), 120, every=1)
    wait_until(lambda: training.task("train")["state"] == "running", 120, every=1)

    # The alias moves on, so that only the hold keeps the version that is being trained on.
    assert command("promote", bad, "--alias", "production").exit_code == 0
    [retention] = succeeded(airflow.trigger("retention"))
    assert (retention.xcom("clean")["versions"], retention.xcom("clean")["in_use"]) == ([oldest], [good])
    (airflow.home / "training may end").touch()
    assert succeeded(training)[0].xcom("train") == [good, good, 2]

    refused = command("withdraw", bad, "--reason", "Miles")
    assert (refused.exit_code, "production" in refused.stderr) == (1, True)
    assert promoted(good) == "3.0.0"
    assert command("withdraw", bad, "--reason", "Miles").exit_code == 0
    assert latest_version(name="trips", data_dir=project.data_dir, alias="production") == good
    assert len(list(tfds.load("trips", data_dir=project.data_dir, split="train"))) == 2
    [again] = succeeded(*wait_until(lambda: airflow.runs_of("train")[1:], 120, every=1))
    assert again.xcom("train") == [good, good, 2]

    assert "shufle" in airflow.call("GET", "dags/wrong")["description"]
    metrics = []
    with suppress(BlockingIOError):
        while True:
            metrics.append(statsd.recv(1000, socket.MSG_DONTWAIT).decode())
    assert "airflow.tfrecord.examples,dataset=trips,stage=publish:3|c" in metrics
    assert any(line.startswith("airflow.tfrecord.duration,dataset=trips,stage=clean:") for line in metrics)
