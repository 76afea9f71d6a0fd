"""Airflow 3.0, in the environment that `make system-airflow30` sets up: its triggerer, and its login."""

from pathlib import Path

import pytest

from tests.support.airflow import running_airflow
from tests.support.browser import client_of, logged_in
from tests.support.buckets import new_bucket
from tests.support.building import Project
from tests.support.loopback import wait_until

PROGRAMS = Path(__file__).parents[2] / ".venv/airflow30/bin"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, site, s3):
    home, dags = tmp_path_factory.mktemp("airflow"), Path(__file__).parent / "airflow30_dags"
    environment = {"AIRFLOW__TFRECORD__DATA_DIR": str(site.data_dir)}
    with running_airflow(home, dags, environment, "triggerer", programs=PROGRAMS) as airflow:
        assert airflow.call("GET", "version")["version"].startswith("3.0.")
        yield airflow


def test_deferred_sensor_uses_a_connection_from_the_database(airflow, s3, project):
    root = new_bucket(s3)
    airflow.command("connections", "add", "lake", "--conn-uri", "aws://LAKE:hidden@")
    run = airflow.trigger("waiting", data_dir=root.url)
    wait_until(lambda: run.task("wait")["state"] == "deferred", 180, every=1)
    s3.reset()
    wait_until(lambda: s3.bytes_sent_to("LAKE"))
    project.build(project.csv("x\n1\n"), version="1.0.0", data_dir=root.url)
    assert run.wait() == "success", run.log()
    assert run.xcom("wait") == f"{root}/shop/1.0.0"


def test_page_knows_who_is_logged_in_until_they_log_out(airflow, site):
    site.build(site.csv("x\n1\n"), version="1.0.0")
    assert client_of(airflow).get("/tfrecord/").status_code == 401
    assert client_of(airflow).get("/tfrecord/", headers={"Cookie": "tfrecord_token=x"}).status_code == 403
    with logged_in(airflow, "viewer") as page:
        page.goto(f"{airflow.url}/tfrecord/")
        page.get_by_role("link", name="1.0.0").click()
        assert page.locator("#examples").inner_text() == "1"
        [cookie] = [each for each in page.context.cookies() if each["name"] == "tfrecord_token"]
        assert (cookie["path"], cookie["httpOnly"]) == ("/tfrecord", True)

        page.goto(airflow.url)
        page.get_by_role("button", name="User").click()
        page.get_by_role("menuitem", name="Logout").click()
        page.get_by_role("button", name="Confirm").click()
        page.wait_for_selector("input[name=password]")
        assert page.goto(f"{airflow.url}/tfrecord/").status == 401
