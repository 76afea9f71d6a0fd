"""The page in real Chromium, and deferring on Dataflow, against a real API server and triggerer."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from airflow_tfrecord import promote
from tests.support.browser import client_of, logged_in, routes_of, told_by
from tests.support.images import picture
from tests.support.loopback import wait_until

HOSTILE = "<img src=x onerror=document.title='ran'>"


@pytest.fixture(scope="module")
def run(airflow, home_site):
    table = {
        "id": range(40),
        "kind": ["cat", "dog", "dog", "dog"] * 10,
        "photo": [picture("PNG", seed=n) for n in range(40)],
        HOSTILE: [HOSTILE] * 40,
    }
    run = airflow.trigger("watched", version="1.0.0", path=str(home_site.parquet(table).path))
    assert run.wait() == "success", run.log()
    return run


def test_log_in_and_go_through_the_pages_in_airflows_frame(airflow, run, home_site):
    home_site.build(home_site.parquet({"id": range(8)}, "later.parquet"), name="pets", version="2.0.0")
    with logged_in(airflow, "viewer") as page:
        page.get_by_role("link", name="Datasets").click()
        frame = page.frame_locator("iframe")
        frame.get_by_role("searchbox").fill("PET")
        frame.get_by_role("button", name="Search").click()
        expect(frame.get_by_role("searchbox")).to_have_attribute("value", "PET")
        frame.get_by_role("link", name="pets").click()
        frame.get_by_role("button", name="Compare").click()
        expect(frame.locator("#schema tr", has_text="kind")).to_contain_text("Removed")
        frame.get_by_role("link", name="1.0.0").click()
        frame.get_by_role("link", name="watched ·").click()
        expect(frame.get_by_text("Task Instances").first).to_be_visible()
        assert page.frames[1].url == run.url


def test_follow_the_tasks_link_and_see_the_version(airflow, run):
    counts = {name: split["num_examples"] for name, split in run.xcom("build.publish")["splits"].items()}
    with logged_in(airflow, "viewer") as page:
        page.goto(f"{run.url}/tasks/build.publish/details")
        page.get_by_role("link", name="Dataset", exact=True).click()
        requests = []
        expect(page.locator("#examples")).to_have_text("40")
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: requests.append(message.text))
        page.reload()
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        for name, count in counts.items():
            expect(page.locator("#splits tr", has_text=name).locator("td").nth(1)).to_have_text(str(count))
        expect(page.locator("article", has_text="label of 2 classes")).to_contain_text("dog")
        expect(page.locator("#features")).to_contain_text(HOSTILE)
        assert page.title() == "pets 1.0.0 · TFRecord"
        assert (
            page.locator("#samples img").evaluate_all("all => all.map(img => img.naturalWidth)") == [64] * 6
        )
        scope = {}
        exec(page.locator("#snippet").inner_text(), scope)
        assert len(scope["dataset"]) == counts["train"]

        page.get_by_role("link", name="test", exact=True).click()
        expect(page.get_by_role("heading", name="First examples of test")).to_be_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_long_names_fit_a_narrow_window(airflow, home_site, scheme):
    name, column = f"{scheme}{'x' * 120}", "y" * 200
    for version in ("1.0.0", "2.0.0"):
        source = home_site.parquet({column: ["z" * 300, version], "n": [2**62, 1]}, "long.parquet")
        built = home_site.build(source, name=name, version=version, features={column: "label"})
        promote(built.path, alias="a" * 64)
    with logged_in(airflow, "viewer", viewport={"width": 420, "height": 800}, color_scheme=scheme) as page:
        page.goto(f"{airflow.url}/tfrecord/")
        for link in (name, "Whole history", "2.0.0", "All classes", "2.0.0", "What changed", None):
            # Only the samples, which have a column for each feature, may scroll sideways.
            boxes = page.locator("html, .card:not(:has(#samples))")
            assert boxes.evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth).length") == 0, (
                page.url
            )
            color = page.evaluate("getComputedStyle(document.body).backgroundColor")
            assert (int(color.removeprefix("rgb(").partition(",")[0]) < 128) == (scheme == "dark")
            if link:
                with page.expect_navigation():
                    page.get_by_role("link", name=link, exact=True).first.click()


def test_a_shared_address_outlasts_the_login_and_its_pictures_fit_a_phone(airflow, home_site):
    tall, wide = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (600, 400), "red").save(wide, "PNG")
    Image.new("RGBA", (30, 900), (0, 0, 0, 0)).save(tall, "PNG")
    table = {"image": [wide.getvalue(), tall.getvalue()], "kind": ["cat", "dog"]}
    features = {"image": "image", "kind": "label"}
    built = home_site.ordered(home_site.parquet(table, "tall.parquet"), name="tall", features=features)
    with logged_in(airflow, "viewer", viewport={"width": 390, "height": 800}) as page:
        page.goto(f"{airflow.url}/tfrecord/?q=tall")
        page.get_by_role("link", name=built.version, exact=True).click()
        expect(page.locator("#examples")).to_have_text("2")
        shared = f"{page.url}?split=train"
        page.context.clear_cookies()
        page.goto(shared)
        page.get_by_role("link", name="Log in").click()
        for field in ("username", "password"):
            page.fill(f"input[name={field}]", "viewer")
        page.click("[type=submit]")
        expect(page).to_have_url(shared)
        for row, shape in zip(page.locator("#samples tr:has(img)").all(), (600 / 400, 30 / 900), strict=True):
            image, label = row.locator("img").bounding_box(), row.locator("td").last.bounding_box()
            assert image["width"] / image["height"] == pytest.approx(shape, rel=0.1)
            assert max(box["x"] + box["width"] for box in (image, label)) <= 390


def test_link_to_a_data_dir_that_is_not_shown_says_what_to_set(airflow, home_site):
    data_dir = home_site.folder / "own"
    run = airflow.trigger("elsewhere", data_dir=str(data_dir), path=str(home_site.csv("n\n1\n").path))
    assert run.wait() == "success", run.log()
    message = client_of(airflow, "viewer").get(run.links("build.publish")["Dataset"]).text
    assert f"<code>{data_dir}</code>" in message
    assert "ui_data_dirs" in message


def test_no_route_gives_data_without_login_and_permission(airflow, run):
    for path in routes_of(run.links("build.publish")["Dataset"], "kind"):
        for user, status in ((None, 401), ("nobody", 403), ("viewer", 200)):
            response = client_of(airflow, user).get(path)
            assert (response.status_code, "pets" in told_by(response)) == (status, status == 200)
    for path in ("/tfrecord/docs", "/tfrecord/openapi.json"):
        assert client_of(airflow).get(path).status_code == 404


def test_deferred_tasks_wait_in_the_triggerer_and_a_killed_one_cancels_its_job(
    airflow, dataflow, home_bucket
):
    (home_bucket / "in.csv").write([b"n\n1\n2\n"])
    run = airflow.trigger("on_dataflow", data_dir=f"{home_bucket}/data", path=f"{home_bucket}/in.csv")
    wait_until(lambda: run.task("build.train.encode")["state"] == "deferred", 180, every=1)
    assert next(iter(dataflow.jobs)) in run.links("build.train.encode")["Dataflow job"]
    dataflow.work()
    wait_until(lambda: run.task("build.train.write")["state"] == "deferred", 180, every=1)
    # The triggerer has to have picked the task up, to notice that it is gone.
    polled = []
    dataflow.fault = lambda method: polled.append(method)
    wait_until(lambda: polled, 60)
    run.mark_failed("build.train.write")
    wait_until(lambda: dataflow.states() == ["DONE", "CANCELLED"], 60)
