import pytest

from tests.support.lifecycle import Shop
from tests.support.page import Shown, open_client


@pytest.fixture
def home(monkeypatch, project):
    """Opens the list of the datasets in the project's data dir, or in others."""

    def open_home(*roots):
        monkeypatch.setenv("AIRFLOW__TFRECORD__UI_DATA_DIRS", ",".join(map(str, roots or [project.data_dir])))
        return Shown(open_client())

    return open_home


@pytest.fixture
def shop(project, site):
    return Shop(project, site.root)
