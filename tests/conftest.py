import os
import pickle
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before any client library loads: tests reach no address but loopback, and no Airflow of the user's.
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "AWS_", "GOOGLE_"))]:
    del os.environ[name]
_AIRFLOW_HOME = tempfile.TemporaryDirectory(prefix="airflow-home-")
os.environ.update(
    AIRFLOW_HOME=_AIRFLOW_HOME.name,
    AIRFLOW__CORE__LOAD_EXAMPLES="false",
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    TF_CPP_MIN_LOG_LEVEL="2",
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _refuse_other_addresses(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost", "::1", None):
        raise PermissionError(f"A test tried to reach {arguments[0]}")


sys.addaudithook(_refuse_other_addresses)
pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.buckets", "tests.support.connections", "tests.support.postgres"]


@pytest.fixture(autouse=True, scope="session")
def _tfds_stays_offline():
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True


@pytest.fixture(autouse=True)
def _each_test_starts_outside_airflow(monkeypatch):
    from airflow_tfrecord.sources import connections
    from airflow_tfrecord.storage import access

    monkeypatch.setattr(access, "_resolver", access._without_airflow)
    monkeypatch.setattr(connections, "_look_up", None)


@pytest.fixture
def project(tmp_path):
    from tests.support.building import Project

    return Project(tmp_path)


@pytest.fixture
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data files are not beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def _small_jobs_start_no_workers(request, monkeypatch):
    """They take seconds to start. A test that needs them has the mark, sets `workers` or runs a program."""
    from airflow_tfrecord.engine import engine

    is_about_workers = request.path.parent.name in ("engine", "operators", "system")
    # A fault strikes only the writes of the test's own process.
    is_about_workers &= request.path.name != "test_faults.py"
    if not is_about_workers and not request.node.get_closest_marker("workers"):
        monkeypatch.setattr(engine, "UNKNOWN_BYTES", 1)


@pytest.fixture
def without_pipelines(monkeypatch):
    """Call a small job's DoFn directly. Setting up its pipeline takes four fifths of a tiny build's time."""
    from airflow_tfrecord.engine import engine, pipeline
    from airflow_tfrecord.engine.local import run
    from airflow_tfrecord.engine.worker_context import WorkerContext

    def run_locally(expand, options, on_beam=run.run_locally):
        job = pickle.loads(expand)
        if options or getattr(job, "func", None) is not engine._deal_out:
            return on_beam(expand, options)
        _, work, items = job.args
        return pipeline._DoWork(work, WorkerContext()).process(items)

    monkeypatch.setattr(run, "run_locally", run_locally)


@pytest.fixture(autouse=True)
def _tests_of_values_and_storage_set_up_no_pipelines(request):
    folders = ("catalog", "commit", "schema", "sources", "splitting", "staging", "statistics", "steps")
    if request.path.parent.name in (*folders, "ui"):
        request.getfixturevalue("without_pipelines")
