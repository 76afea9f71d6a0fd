"""The page behind the FAB auth manager, with data dirs on GCS and S3."""

import pytest
from playwright.sync_api import expect

from airflow_tfrecord.provider.page_urls import page_key
from tests.support.airflow import running_airflow
from tests.support.browser import client_of, logged_in, routes_of, told_by
from tests.support.buckets import new_bucket
from tests.support.building import Project

ADD_ADMIN = "users create -u admin -p admin -f admin -l admin -e admin@example.com -r Admin"


@pytest.fixture(scope="module")
def roots(tmp_path_factory, gcs, s3):
    project, found = Project(tmp_path_factory.mktemp("site")), {}
    for name, front in (("gcs", gcs), ("s3", s3)):
        front.reset()
        found[name] = new_bucket(front) / "data"
        source = project.csv(f"kind\nfrom {name}\n")
        project.build(source, name=f"pets_{name}", version="1.0.0", data_dir=found[name].url)
    # From now on only the Connection opens it.
    s3.credentials = {found["s3"].parent.name: "key-of-the-page"}
    yield found
    s3.reset()


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, roots):
    environment = {
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "AIRFLOW__FAB__AUTH_RATE_LIMITED": "false",
        "AIRFLOW__TFRECORD__UI_DATA_DIRS": f"{roots['gcs']}, {roots['s3'].url.replace('//', '//lake@')}",
    }
    home, dags = tmp_path_factory.mktemp("airflow"), tmp_path_factory.mktemp("dags")
    with running_airflow(home, dags, environment, first=[ADD_ADMIN]) as airflow:
        lake = {"connection_id": "lake", "conn_type": "aws", "login": "key-of-the-page", "password": "hidden"}
        airflow.call("POST", "connections", **lake)
        admin = client_of(airflow, "admin")
        reads = [{"action": {"name": "can_read"}, "resource": {"name": name}} for name in ("Website", "DAGs")]
        admin.post("/auth/fab/v1/roles", json={"name": "Dags", "actions": reads}).raise_for_status()
        for name, role in (("viewer", "Viewer"), ("op", "Op"), ("outsider", "Dags")):
            user = dict.fromkeys(("username", "password", "first_name", "last_name"), name)
            user |= {"email": f"{name}@example.com", "roles": [{"name": role}]}
            admin.post("/auth/fab/v1/users", json=user).raise_for_status()
        yield airflow


@pytest.mark.parametrize("store", ["gcs", "s3"])
def test_every_route_needs_the_permission_to_read_assets(airflow, roots, store):
    for user, status in ((None, 401), ("outsider", 403), ("viewer", 200)):
        client = client_of(airflow, user)
        for path in routes_of(f"/tfrecord/{page_key(roots[store])}/pets_{store}/1.0.0", "kind"):
            response = client.get(path)
            assert (response.status_code, "pets" in told_by(response)) == (status, status == 200), path


def test_both_buckets_show_in_the_frame(airflow):
    # Airflow shows a plugin's menu entry and frame only to those who may read plugins, as a Viewer may not.
    with logged_in(airflow, "op") as page:
        frame = page.frame_locator("iframe")
        for store in ("gcs", "s3"):
            page.goto(f"{airflow.url}/plugin/tfrecord")
            frame.locator("tr", has_text=f"pets_{store}").get_by_role("link", name="1.0.0").click()
            expect(frame.locator("#samples td")).to_have_text(f"from {store}")


@pytest.mark.parametrize(("user", "text"), [("viewer", "pets_s3"), ("outsider", "permission to read assets")])
def test_page_opens_at_its_own_address_or_says_which_permission_it_needs(airflow, user, text):
    with logged_in(airflow, user) as page:
        page.goto(f"{airflow.url}/tfrecord/")
        expect(page.locator("main")).to_contain_text(text)
