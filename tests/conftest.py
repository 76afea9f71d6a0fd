import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before any client library loads: tests reach no address but loopback, and no Airflow of the user's.
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "AWS_", "GOOGLE_"))]:
    del os.environ[name]
# In the environments that tests install, Python compiles only what is imported, and that only once.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(50_000)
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


def pytest_collection_finish():
    # By now TensorFlow, Beam and Airflow have made millions of objects, which every collection would visit.
    gc.freeze()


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
def project(request, tmp_path):
    """Its builds run on Beam, unless the test or its module asks for another engine."""
    from tests.support.building import Project

    mark = request.node.get_closest_marker("engine")
    return Project(tmp_path, *mark.args if mark else ())


@pytest.fixture
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data files are not beside the checkout")
    return folder
