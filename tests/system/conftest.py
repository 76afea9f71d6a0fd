"""The Airflow that most system tests share: PostgreSQL, LocalExecutor, a triggerer, and the example DAGs."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.airflow import SECRETS, running_airflow
from tests.support.buckets import new_bucket
from tests.support.building import Project
from tests.support.dataflow import Dataflow
from tests.support.postgres import running_postgres

HERE = Path(__file__).parent
# Each event of OpenLineage costs a process, so one DAG alone has them.
POLICY = """
def dag_policy(dag):
    if dag.dag_id == "hand_wired":
        from airflow.providers.openlineage.utils.selective_enable import enable_lineage

        enable_lineage(dag)
"""


@pytest.fixture(scope="session")
def home_site(tmp_path_factory):
    """A project whose data dir is Airflow's own."""
    return Project(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def home_bucket(gcs):
    """A bucket whose folder ``data`` the page also shows."""
    gcs.reset()
    return new_bucket(gcs)


@pytest.fixture(scope="session")
def dataflow():
    server = Dataflow()
    yield server
    server.shutdown()


@pytest.fixture(scope="session")
def database():
    """The URL of Airflow's database, which is also the Connection ``warehouse``."""
    # The install for Airflow 2 has no driver.
    import psycopg

    with running_postgres() as url:
        with psycopg.connect(plain := url.replace("+psycopg2", "")) as connection:
            connection.execute(f"CREATE USER guarded PASSWORD '{SECRETS['warehouse']}'")
        yield plain


@pytest.fixture(scope="session")
def airflow(tmp_path_factory, database, home_site, home_bucket, dataflow, gcs, s3):
    home = tmp_path_factory.mktemp("airflow")
    for dags in (HERE.parents[1] / "dags", HERE / "dags"):
        shutil.copytree(dags, home / "dags", dirs_exist_ok=True)
    (home / "config").mkdir()
    (home / "config/airflow_local_settings.py").write_text(POLICY)
    lineage = {"type": "file", "log_file_path": str(home / "lineage.jsonl"), "append": True}
    environment = {
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.replace("://", "+psycopg2://"),
        "AIRFLOW__TFRECORD__DATA_DIR": str(home_site.data_dir),
        "AIRFLOW__TFRECORD__UI_DATA_DIRS": f"{home_bucket}/data",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(lineage),
        "AIRFLOW__OPENLINEAGE__SELECTIVE_ENABLE": "true",
        "DATAFLOW_OPTIONS": json.dumps(dataflow.options(home_bucket) | {"no_auth": True}),
    }
    for name, connection in connections(home, database, gcs, s3).items():
        environment[f"AIRFLOW_CONN_{name}"] = json.dumps(connection)
    with running_airflow(home, home / "dags", environment, "triggerer") as airflow:
        yield airflow


def connections(home, database, gcs, s3):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key_file = {
        "type": "service_account",
        "project_id": "project",
        "client_email": "builder@project.invalid",
        "private_key": key.decode(),
        "token_uri": f"{gcs.url}/token/{SECRETS['gs']}",
    }
    return {
        "LITE": {"conn_type": "sqlite", "host": str(home / "shop.sqlite")},
        "GS": {"conn_type": "google_cloud_platform", "extra": {"keyfile_dict": key_file}},
        "S3": {
            "conn_type": "aws",
            "login": SECRETS["s3"],
            "password": SECRETS["s3 secret"],
            "extra": {"endpoint_url": s3.url},
        },
        "WAREHOUSE": {
            "conn_type": "postgres",
            "host": "127.0.0.1",
            "port": urlsplit(database).port,
            "schema": "postgres",
            "login": "guarded",
            "password": SECRETS["warehouse"],
        },
    }
