"""Finding a dataset, and what that costs."""

import os
import shutil
import threading
from pathlib import Path

import pytest

from airflow_tfrecord import promote
from airflow_tfrecord.provider.page_urls import page_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.ui import finding
from airflow_tfrecord.ui.pages import dataset
from airflow_tfrecord.ui.pages import home as home_page
from tests.support import front
from tests.support.buckets import BUCKETS, new_bucket
from tests.support.lifecycle import Shop

pytestmark = pytest.mark.engine("in_process")


def test_search_and_sorting(project, home):
    for name, config, rows, day in (("cars", None, 2, 3), ("trips", "EU", 3, 1), ("trips", "us", 1, 2)):
        built = project.build(project.parquet({"n": range(rows)}), name=name, config=config)
        os.utime(Path(built.path) / "dataset_info.json", (day * 86400,) * 2)
    (project.data_dir / "downloads/1.0.0").mkdir(parents=True)

    def names(page):
        return page.texts("#datasets .name")

    page = home()
    assert names(page) == ["cars", "trips/EU", "trips/us"]
    assert names(page.click("Dataset")) == ["trips/us", "trips/EU", "cars"]
    assert names(page.click("Examples")) == names(page.click("Size")) == ["trips/EU", "cars", "trips/us"]
    assert names(page.click("Published")) == ["cars", "trips/us", "trips/EU"]
    assert names(page.click("Published", "Published")) == ["trips/EU", "trips/us", "cars"]
    assert names(page.submit(q=" eu Trip")) == ["trips/EU"]
    assert names(page.click("Published").submit(q="trips")) == ["trips/us", "trips/EU"]
    assert "No dataset has that" in page.submit(q="<b>").text()
    assert "sort" in page.go("?sort=other", 422).text()


def test_past_the_limit_the_list_says_so_and_search_finds_the_rest(project, home, monkeypatch):
    monkeypatch.setattr(finding, "MOST_FOLDERS", 2)
    for name in "abc":
        project.build(project.csv("x\n1\n"), name=name)
    page = home()
    assert page.texts("#datasets .name") == ["a", "b"]
    assert "Only the first 2 folders" in page.text(".notice")
    assert page.submit(q="c").texts("#datasets .name") == ["c"]


@pytest.mark.parametrize("store", BUCKETS)
def test_requests_do_not_grow_with_the_datasets_the_versions_or_the_history(
    project, home, request, monkeypatch, store
):
    server = request.getfixturevalue(store)
    monkeypatch.setattr(front, "PAGE_SIZE", 1000)
    monkeypatch.setattr(home_page, "DATASETS_ON_A_PAGE", 1)
    monkeypatch.setattr(dataset, "VERSIONS_ON_A_PAGE", 2)
    shop = Shop(project, new_bucket(server))
    versions = shop.published(2)

    def requests_after_adding(count):
        for number in range(count):
            (shop.root / f"z{number}/1.0.0/file").write([b""])
            (shop.folder / f"0.0.{number}/file").write([b""])
        for number in range(count // 8):
            promote(versions[number % 2].url, alias="production")
        made, page = [], None
        for link in (None, "shop", "2.0.0", "What changed"):
            server.requests.clear()
            page = page.click(link) if page else home(shop.root)
            made.append(len(server.requests))
        return made

    assert requests_after_adding(40) == requests_after_adding(80)


def test_link_to_a_data_dir_that_is_not_shown_names_it_and_the_setting(project, home):
    version = Location(project.build(project.csv("x\n1\n"), data_dir=project.folder / "own data").path)
    page = home()
    message = page.go(page_of(version, has_config=False), 404).text()
    assert f"does not show {project.folder / 'own data'}" in message
    assert "ui_data_dirs" in message
    link = page_of(version, has_config=False)
    assert home(project.folder / "own data").go(link).text("#examples") == "1"
    assert "?" not in page_of(version, has_config=False)


def test_nothing_outside_the_data_dirs_is_read(project, home):
    inside = Path(project.build(project.csv("x\n1\n")).path)
    outside = Path(
        project.build(project.csv("secret_column\n1\n"), name="other", data_dir=project.folder).path
    )
    (project.data_dir / "linked").symlink_to(outside.parent)
    (inside.parent / ".staging").mkdir(exist_ok=True)
    (inside.parent / ".staging/3.0.0.rejected").symlink_to(outside)
    shutil.copytree(outside, inside.parent / "2.0.0", copy_function=lambda a, b: Path(b).symlink_to(a))
    page = home()
    assert page.texts("#datasets .name") == ["shop"]
    assert page.click("shop").texts("#versions li") == ["shop has a link that leads out of its data dir."] * 2
    key = page.click("shop").url.split("/")[2]
    paths = [
        f"{key}/{path}/2.0.0" for path in ("%2e%2e/other", "shop/%2e%2e%2f%2e%2e%2fother", "linked", "shop")
    ]
    paths += [f"{key}/shop/3.0.0.rejected", f"compare/{key}/shop?before=2.0.0&after=1.0.0"]
    paths += [f"values/{key}/shop/2.0.0?split=train&feature=x"]
    for path in paths:
        assert "secret_column" not in page.go(f"/tfrecord/{path}", 404).text()


def test_a_store_that_hangs_and_a_mistyped_folder_get_a_notice_beside_the_rest(project, home, s3):
    project.build(project.csv("x\n1\n"))
    s3.reset()
    bucket, may_answer = new_bucket(s3), threading.Event()
    s3.fault = lambda request: may_answer.wait(60) and None
    try:
        page = home(bucket, project.data_dir, project.folder / "dta")
    finally:
        may_answer.set()
        s3.reset()
    assert page.texts("#datasets .name") == ["shop"]
    hanging, mistyped = page.texts(".notice")
    assert hanging.startswith(f"{bucket} did not answer within 2 seconds")
    assert mistyped.startswith(f"{project.folder / 'dta'} does not exist")
