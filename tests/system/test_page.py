"""The page in real Chromium, and deferring on Dataflow, against a real API server and triggerer."""

import json
import shutil
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from airflow_tfrecord import DatasetSpec, build
from tests.support.airflow import running_airflow
from tests.support.buckets import new_bucket, wait_until
from tests.support.building import Project
from tests.support.dataflow import Dataflow
from tests.support.images import picture

HOSTILE = "<img src=x onerror=document.title='ran'>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def service():
    server = Dataflow()
    yield server
    server.shutdown()


@pytest.fixture(scope="module")
def root(gcs):
    gcs.reset()
    return new_bucket(gcs)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, site, service, root):
    environment = {
        "AIRFLOW__TFRECORD__DATA_DIR": str(site.data_dir),
        "AIRFLOW__TFRECORD__UI_DATA_DIRS": f"{root}/data",
        "DATAFLOW_OPTIONS": json.dumps(service.options(root) | {"no_auth": True}),
    }
    home, dags = tmp_path_factory.mktemp("airflow"), Path(__file__).parent / "page_dags"
    with running_airflow(home, dags, environment, "triggerer") as airflow:
        yield airflow


@pytest.fixture(scope="module")
def run(airflow, site):
    table = {
        "id": range(40),
        "kind": ["cat", "dog", "dog", "dog"] * 10,
        "photo": [picture("PNG", seed=n) for n in range(40)],
        HOSTILE: [HOSTILE] * 40,
    }
    run = airflow.trigger("watched", version="1.0.0", path=str(site.parquet(table).path))
    assert run.wait() == "success", run.log()
    return run


def client_of(airflow, user=None):
    client = httpx.Client(base_url=airflow.url, trust_env=False, timeout=60)
    if user:
        token = client.post("/auth/token", json={"username": user, "password": user}).json()["access_token"]
        client.headers["Authorization"] = f"Bearer {token}"
    return client


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_log_in_follow_the_link_and_see_the_version(airflow, run):
    counts = {name: split["num_examples"] for name, split in run.xcom("build.publish")["splits"].items()}
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET, loopback_only]
        )
        context = browser.new_context()
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.goto(airflow.url)
        for field in ("username", "password"):
            page.fill(f"input[name={field}]", "viewer")
        page.click("button[type=submit]")
        page.get_by_role("link", name="Datasets").click()
        expect(page.frame_locator("iframe").get_by_role("link", name="pets")).to_be_visible(timeout=60_000)

        page.goto(f"{run.url}/tasks/build.publish/details")
        page.get_by_role("link", name="Dataset", exact=True).click()
        requests = []
        expect(page.locator("#examples")).to_have_text("40", timeout=60_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: requests.append(message.text))
        page.reload()
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        for name, count in counts.items():
            expect(page.locator("#splits tr", has_text=name).locator("td").nth(1)).to_have_text(str(count))
        expect(page.locator("#features tr", has_text="label of 2 classes")).to_contain_text("dog")
        expect(page.locator("#features")).to_contain_text(HOSTILE)
        assert page.title() == "pets 1.0.0 · TFRecord"
        assert page.locator("#samples img").evaluate_all("all => all.map(img => img.naturalWidth)") == [8] * 6
        scope = {}
        exec(page.locator("pre").inner_text(), scope)
        assert len(scope["dataset"]) == counts["train"]

        page.get_by_role("link", name="test", exact=True).click()
        expect(page.get_by_role("heading", name="First examples of test")).to_be_visible()
        page.get_by_role("link", name="watched ·").click()
        page.wait_for_url(run.url)


def test_no_route_gives_data_without_login_and_permission(airflow, run):
    version = run.links("build.publish")["Dataset"]
    for path in ("/tfrecord/", version, version.rpartition("/")[0]):
        for user, status in ((None, 401), ("nobody", 403), ("viewer", 200)):
            response = client_of(airflow, user).get(path)
            assert (response.status_code, "pets" in response.text) == (status, status == 200)
    for path in ("/tfrecord/docs", "/tfrecord/openapi.json"):
        assert client_of(airflow).get(path).status_code == 404


def test_nothing_outside_the_data_dirs_is_read(airflow, run, site):
    splits = {"train": site.csv("secret_column\n1\n")}
    outside = Path(
        build(DatasetSpec(name="other", version="1.0.0", data_dir=site.folder, splits=splits)).path
    )
    (site.data_dir / "linked").symlink_to(outside.parent)
    shutil.copytree(outside, site.data_dir / "partly/1.0.0", copy_function=lambda a, b: Path(b).symlink_to(a))
    base, client = (
        run.links("build.publish")["Dataset"].removesuffix("/pets/1.0.0"),
        client_of(airflow, "viewer"),
    )
    for path in ("%2e%2e/other", "pets/%2e%2e%2f%2e%2e%2fother", "linked", "partly"):
        response = client.get(f"{base}/{path}/1.0.0")
        assert (response.status_code, "secret_column" in response.text) == (404, False)
    assert "linked" not in client.get("/tfrecord/").text


def test_deferred_tasks_wait_in_the_triggerer_and_a_killed_one_cancels_its_job(airflow, service, root):
    (root / "in.csv").write([b"n\n1\n2\n"])
    run = airflow.trigger("on_dataflow", data_dir=f"{root}/data", path=f"{root}/in.csv")
    wait_until(lambda: run.task("build.train.encode")["state"] == "deferred", 180, every=1)
    assert next(iter(service.jobs)) in run.links("build.train.encode")["Dataflow job"]
    service.work()
    wait_until(lambda: run.task("build.train.write")["state"] == "deferred", 180, every=1)
    # The triggerer has to have picked the task up, to notice that it is gone.
    polled = []
    service.fault = lambda method: polled.append(method)
    wait_until(lambda: polled, 60)
    run.mark_failed("build.train.write")
    wait_until(lambda: service.states() == ["DONE", "CANCELLED"], 60)
