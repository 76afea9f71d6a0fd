"""Whether a version can be trusted, on disk and in both kinds of bucket."""

from datetime import timedelta

import pyarrow as pa
import pytest
from airflow.providers.common.compat.sdk import AirflowFailException
from deltalake import write_deltalake

from airflow_tfrecord import Checks, promote, sources, splitting, steps, withdraw
from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.storage.location import Location
from tests.support.buckets import BUCKETS, new_bucket
from tests.support.dag_run import Run, grouped
from tests.support.lifecycle import Shop

pytestmark = pytest.mark.engine("in_process")

SHARD = "shop-train.tfrecord-00000-of-00001"


def test_damaged_versions_are_marked_with_their_files_and_the_others_show(shop, home):
    _, broken, unfinished, short, gone = shop.published(5)
    promote(short.url, alias="production")
    (broken / "dataset_info.json").write([b"{"])
    (unfinished / "dataset_info.json").delete()
    (short / SHARD).write([b"cut"])
    (gone / SHARD).delete()
    listed = home(shop.root)
    assert listed.texts("#datasets .mark") == ["Damaged"]
    versions = listed.click("shop")
    assert versions.texts("#aliases .mark") == ["production", "Damaged"]
    rows = versions.texts("#versions .lead")
    assert rows[0] == f"5.0.0 Damaged {gone / SHARD} is missing."
    assert rows[1].startswith(f"4.0.0 Damaged production {short / SHARD} has 3 bytes, and should have")
    assert rows[3].startswith(f"2.0.0 Damaged {broken}/dataset_info.json is damaged")
    assert (rows[2], rows[4]) == ("3.0.0 Unfinished", "1.0.0")
    for name, file in (("5.0.0", SHARD), ("4.0.0", SHARD), ("2.0.0", "dataset_info.json")):
        page = versions.click(name)
        assert file in page.text(".notice.damaged")
        assert not page.texts("#snippet")
    assert not versions.click("1.0.0").texts(".notice")


@pytest.mark.parametrize("name", ["statistics.json", "manifest.json", "features.json"])
def test_garbled_metadata_of_the_right_size_marks_the_version(project, home, name):
    file = project.data_dir / "shop/1.0.0" / name
    project.build(project.csv("x\n1\n"))
    file.write_bytes(b"?" * file.stat().st_size)
    page = home().click("1.0.0")
    assert page.texts("h1 .mark") == ["Damaged"]
    assert page.text("#examples") == "1"


@pytest.mark.parametrize("store", BUCKETS)
def test_folder_that_cannot_be_read_is_marked_and_the_rest_shows(project, home, request, store):
    front = request.getfixturevalue(store)
    shop = Shop(project, new_bucket(front))
    shop.published(2)
    shop.add("1.0.0", name="locked")
    closed = ("/locked/", "=locked/", "shop/1.0.0/", ".lifecycle", "elsewhere")
    front.fault = lambda request: 403 if any(map(request.mentions, closed)) else None
    try:
        listed = home(shop.root, shop.root / "elsewhere")
        assert "elsewhere cannot be read" in listed.text(".notice")
        assert listed.texts("#datasets .name") == ["locked", "shop"]
        assert listed.texts("#datasets .mark") == ["Unreadable"]
        versions = listed.click("shop")
        assert "Aliases, holds and withdrawals cannot be shown" in versions.text(".notice")
        assert [row.split()[:2] for row in versions.texts("#versions .lead")] == [
            ["2.0.0"],
            ["1.0.0", "Unreadable"],
        ]
        assert "1.0.0: Unreadable" in versions.click("What changed").text(".notice")
        assert "The versions cannot be listed" in listed.click("locked").text(".notice")
        assert "403" in versions.go(versions.url.replace("/tfrecord/", "/tfrecord/history/")).text(".notice")
        assert "403" in versions.click("1.0.0").text(".notice.unreadable")
    finally:
        front.reset()


def test_aliases_holds_and_withdrawals_show_with_their_history(shop, home):
    first, second, third = shop.published(3)
    for version in (first, second):
        promote(version.url, alias="production")
    hold(first, timedelta(hours=1), "nightly")
    withdraw(third.url, reason="Prices in <cents>")
    versions = home(shop.root).click("shop")
    assert versions.texts("#versions .lead") == [
        "3.0.0 Withdrawn Prices in <cents>",
        "2.0.0 production",
        "1.0.0 Held",
    ]
    assert "in place of 1.0.0" in versions.click("2.0.0").text("#uses")
    assert "by nightly until" in versions.click("1.0.0").text("#uses")
    withdrawn = versions.click("3.0.0")
    assert "Prices in <cents>" in withdrawn.text(".notice.withdrawn")
    assert withdrawn.text("#samples td") == "v3.0.0"
    history = versions.click("Whole history").texts("#changes .lead")
    assert [line.split()[0] for line in history] == ["Withdrew", "Held", "Promoted", "Promoted"]
    assert history[2] == "Promoted 2.0.0 to production in place of 1.0.0"


def test_version_that_failed_its_checks_says_which_and_can_be_compared(shop, home):
    shop.published(1)
    with pytest.raises(CheckFailedError):
        shop.build("2.0.0", checks=Checks(max_drift=0))
    page = home(shop.root).click("2.0.0 failed its checks")
    assert page.texts(".rejected li") == [
        'max_drift of "x" in "train": expected at most 0, found 1 against 1.0.0.'
    ]
    assert page.click("What changed").texts(".drift") == ["drift 1.000"]


def test_dataset_is_listed_even_if_nothing_of_it_is_published(project, home):
    withdraw(project.build(project.csv("x\n1\n"), name="gone").path, reason="Wrong")
    source = project.csv("x\n1\n")
    project.refusal(
        error=CheckFailedError,
        splits={"train": source, "test": project.csv("x\n1\n", "b.csv")},
        checks=Checks(disjoint_splits=["x"]),
    )
    listed = home()
    assert listed.texts("#datasets .mark") == ["Withdrawn", "Failed its checks"]
    assert "disjoint_splits: expected no shared" in listed.click("2.0.0").text(".notice")


def test_approximate_figures_are_marked(project, home):
    table = {"id": [1, 1, 2, 3], "long": ["x" * 100 + end for end in "abcd"], "short": list("aabb")}
    project.build(project.parquet(table, key="id"), on_duplicate="first")
    project.build(project.parquet(table))
    page = home().click("shop", "1.0.0")
    assert "at least 1 distinct value" in page.text(page.card("long"))
    assert "first 100 bytes" in page.text(page.card("long"))
    assert len(page.texts(".approximate")) == 1
    assert len(home().click("2.0.0").texts(".approximate")) == 1


def test_source_snapshot_steps_and_split_rule_are_shown(project, home):
    write_deltalake(project.folder / "table", pa.table({"user": range(40), "n": range(40)}))
    source = sources.Delta(project.folder / "table", steps=[steps.Where("n > 3")])
    project.build(source=source, ratios={"train": 3, "test": 1}, split_by=splitting.ByGroup("user"))
    page = home().click("1.0.0")
    facts = dict(zip(page.texts("#provenance dt"), page.texts("#provenance dd"), strict=True))
    assert facts["Source"] == "Delta for test, train"
    assert "version=0" in facts["Snapshot"]
    assert "n > 3" in facts["Steps"]
    assert facts["Split rule"] == "ByGroup on user, in the ratio train 3 : test 1"


def test_history_of_a_dataset_that_is_not_there_is_not_found(project, home):
    project.build(project.csv("x\n1\n"))
    versions = home().click("shop")
    history = versions.go(versions.url.replace("/tfrecord/", "/tfrecord/history/"))
    assert "shoe has no versions here" in history.go(history.url.replace("shop", "shoe"), 404).text()


def test_damage_that_only_reading_shows_and_a_promoted_version_without_its_info(project, home):
    flipped, promoted, emptied = Shop(project, Location(str(project.data_dir))).published(3)
    data = (flipped / SHARD).read()
    (flipped / SHARD).write([data[:-5] + b"?" + data[-4:]])
    promote(promoted.url, alias="production")
    (promoted / "dataset_info.json").delete()
    (emptied / "manifest.json").write([b"{}"])
    versions = home().click("shop")
    for name, cause in (
        ("1.0.0", "checksum"),
        ("2.0.0", "dataset_info.json is missing"),
        ("3.0.0", "damaged"),
    ):
        page = versions.click(name)
        assert cause in page.text(".notice.damaged")
        assert "pgrade" not in page.text()
        assert not page.texts("#snippet")


def test_an_aliased_version_whose_manifest_is_damaged_is_mended_by_overwrite(shop):
    version = shop.root.at(shop.build("1.0.0").path)
    promote(version.url, alias="production")
    whole = (version / "manifest.json").read()
    (version / "manifest.json").write([b"{}"])
    shop.build("1.0.0", overwrite=True)
    assert (version / "manifest.json").read() == whole


def test_a_failed_publish_task_and_its_rejected_build_link_to_each_other(project, home):
    run = Run(grouped(project.spec(project.csv("x\n1\n"), config="eu", checks=Checks(min_examples=2))))
    with pytest.raises(AirflowFailException):
        run.all()
    page = home().go(run.running.operator_extra_links[0].get_link(run.running, ti_key=None))
    assert "Failed its checks" in page.text(".notice")
    assert page.html.select_one(".facts a")["href"] == "/dags/grouped/runs/2026-01-02"
