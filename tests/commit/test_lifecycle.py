"""Aliases, holds and withdrawals, on every store."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
import tensorflow_datasets as tfds
from click.testing import CliRunner

from airflow_tfrecord import latest_version, promote, withdraw
from airflow_tfrecord.catalog.lifecycle import history_of, state_of
from airflow_tfrecord.catalog.versions import is_complete
from airflow_tfrecord.cli import main
from airflow_tfrecord.commit import lease
from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.errors import CorruptDatasetError, DatasetError, InvalidSpecError, VersionExistsError
from tests.support.builders import Pets
from tests.support.building import files_of, head
from tests.support.lifecycle import Shop

pytestmark = pytest.mark.engine("in_process")

DAY = timedelta(days=1)
on_disk = pytest.mark.parametrize("site", ["disk"], indirect=True)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False).output


@pytest.fixture
def shop(site, project):
    return Shop(project, site.root)


def test_promoted_and_held_versions_outlast_retention_overwriting_and_withdrawal(shop):
    one, two, three, four = shop.published(4)
    before = files_of(one)
    assert shop.latest("production") is None
    assert [promote(each.url, alias="production") for each in (two, two, one)] == [None, two.url, two.url]
    assert (shop.latest("production"), shop.latest()) == (one.url, four.url)
    assert hold(two, DAY, "trainer")

    cleaned = run("clean", shop.folder, "--keep", 1)
    assert list(map(is_complete, (one, two, three, four))) == [True, True, False, True]
    for version, use in (one, 'has the alias "production"'), (two, "is held by trainer until"):
        assert f"Kept {version}, as it {use}" in cleaned
        with pytest.raises(VersionExistsError, match=use):
            shop.build(version.name, "other", overwrite=True)
        with pytest.raises(InvalidSpecError, match=use):
            withdraw(version.url, reason="bad")
    assert files_of(one) == before
    assert not hold(three, DAY, "late")
    changes = [(c.action, c.version, c.previous) for c in history_of(shop.folder)]
    assert changes == [
        ("promote", "2.0.0", None),
        ("promote", "1.0.0", "2.0.0"),
        ("hold", "2.0.0", None),
        ("remove", "3.0.0", None),
    ]


def test_withdrawn_version_stays_away_until_it_is_restored_or_corrected(shop):
    one, two = shop.published(2)
    before = files_of(two)
    aside = withdraw(two.url, reason="wrong prices")
    assert (shop.latest(), files_of(two), files_of(aside)) == (one.url, {}, before)
    for settings in {}, {"overwrite": True}:
        with pytest.raises(VersionExistsError, match=r"withdrawn by .* \(wrong prices\)"):
            shop.build("2.0.0", **settings)
    with pytest.raises(InvalidSpecError, match="withdrawn: wrong prices"):
        promote(two.url, alias="production")

    assert withdraw(two.url, reason="they were right", undo=True) == two.url
    assert (shop.latest(), files_of(two), files_of(aside)) == (two.url, before, {})
    withdraw(two.url, reason="wrong after all")
    corrected = shop.build("2.0.0", "right", overwrite=True)
    assert (head(corrected), files_of(aside)) == ([{"x": "right"}], {})
    assert corrected.notes == ["It replaces a withdrawn version (wrong after all)."]
    assert [change.action for change in history_of(shop.folder)] == [
        "withdraw",
        "restore",
        "withdraw",
        "replace",
    ]


def test_promotions_that_race_all_land_in_one_order(shop):
    versions = shop.published(3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda version: promote(version.url, alias="production"), versions))
    history = history_of(shop.folder)
    assert sorted(change.version for change in history) == ["1.0.0", "2.0.0", "3.0.0"]
    assert [change.previous for change in history] == [None, *(change.version for change in history[:-1])]
    assert shop.latest("production") == (shop.folder / history[-1].version).url


@pytest.mark.parametrize("rival", ["withdraw", "clean"])
def test_promotion_that_races_a_removal_never_leaves_an_alias_without_its_version(shop, rival, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 6)
    one, _ = shop.published(2)

    def attempt(function, *arguments, **options):
        with suppress(DatasetError):
            function(*arguments, **options)

    with ThreadPoolExecutor(2) as pool:
        pool.submit(attempt, promote, one.url, alias="production")
        if rival == "withdraw":
            pool.submit(attempt, withdraw, one.url, reason="bad")
        else:
            pool.submit(attempt, Cleaning(1, DAY, False).run, shop.folder, None)
    assert is_complete(one) == bool(state_of(shop.folder).aliases)


@on_disk
def test_stock_tfds_passes_over_all_of_it_and_falls_back(shop):
    one, two = shop.published(2)
    promote(one.url, alias="production")
    hold(one, DAY, "trainer")

    def loaded():
        return [row["x"] for row in tfds.as_numpy(tfds.load("shop", data_dir=shop.root.url, split="train"))]

    assert loaded() == [b"v2.0.0"]
    withdraw(two.url, reason="bad")
    assert loaded() == [b"v1.0.0"]


@on_disk
def test_hold_ends_and_retention_then_also_takes_what_was_withdrawn(shop):
    one, two, _ = shop.published(3)
    hold(one, timedelta(milliseconds=1), "quick")
    aside = withdraw(two.url, reason="bad")
    time.sleep(0.01)
    run("clean", shop.folder, "--keep", 2)
    assert (is_complete(one), bool(files_of(aside))) == (True, True)
    run("clean", shop.folder, "--keep", 1)
    assert (is_complete(one), files_of(aside)) == (False, {})
    assert "retention has since removed" in run("withdraw", two, "--reason=fine", "--undo")
    with pytest.raises(VersionExistsError, match="withdrawn"):
        shop.build("2.0.0")


@on_disk
def test_damaged_version_is_not_promoted_and_one_in_use_may_be_mended(shop):
    [one] = shop.published(1)
    promote(one.url, alias="production")
    (one / "shop-train.tfrecord-00000-of-00001").write([b"cut"])
    with pytest.raises(CorruptDatasetError, match="00000-of-00001 has 3 bytes"):
        promote(one.url, alias="staging")
    assert "damaged" in run("list", shop.folder)
    assert shop.build("1.0.0", overwrite=True).changed


@on_disk
def test_damaged_history_stops_retention(shop):
    one, _ = shop.published(2)
    promote(one.url, alias="production")
    (shop.folder / ".lifecycle/history/0000000001.json").write([b""])
    assert "not known which versions are in use" in run("clean", shop.folder, "--keep", 1)
    assert is_complete(one)


def test_version_that_tfds_wrote_has_the_same_life(project):
    own = Pets(data_dir=project.data_dir)
    own.download_and_prepare()
    before = files_of(own.data_dir)
    assert files_of(withdraw(own.data_dir, reason="bad")) == before
    promote(withdraw(own.data_dir, reason="good", undo=True), alias="production")
    assert (
        latest_version(name="pets", config="small", data_dir=project.data_dir, alias="production")
        == own.data_dir
    )


def test_commands_and_what_they_list(shop):
    one, two, three = shop.published(3)
    assert run("promote", one, "--alias=production") == f'"production" points at {one}.\n'
    assert "Its files are in" in run("withdraw", three, "--reason=wrong \x1b prices")
    hold(two, DAY, "trainer")
    [dataset] = json.loads(run("list", shop.root, "--json"))["datasets"]
    found = [
        (v["version"], v["state"], v["aliases"], len(v["holds"]), v["num_examples"])
        for v in dataset["versions"]
    ]
    assert found == [
        ("3.0.0", "withdrawn", [], 0, 1),
        ("2.0.0", "published", [], 1, 1),
        ("1.0.0", "published", ["production"], 0, 1),
    ]
    assert dataset["versions"][1]["num_bytes"] == sum(map(len, files_of(two).values()))
    assert [change["action"] for change in dataset["history"]] == ["promote", "withdraw", "hold"]
    assert all(
        text in run("list", shop.folder)
        for text in (r"wrong \x1b prices", "by trainer until", "to production")
    )
    assert all(
        text in run("list", shop.root)
        for text in ("production: 1.0.0", "3.0.0 is withdrawn", "2.0.0 is held")
    )


@on_disk
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("promote shop --alias a", "not the folder of a version"),
        ("promote shop/1.0.0 --alias 1.0.0", "must start with a letter"),
        ("promote shop/9.0.0 --alias a", "not a published version"),
        ("withdraw shop/9.0.0 --reason a", "not a published version"),
        ("withdraw shop/1.0.0 --reason=", "says why"),
        ("list nothing", "holds no dataset"),
    ],
)
def test_mistake_changes_nothing(shop, line, message):
    shop.published(1)
    command, path, *flags = line.split()
    assert message in run(command, shop.root / path, *flags)
    assert history_of(shop.folder) == []


@on_disk
def test_damaged_history_of_one_dataset_hides_no_other_from_the_list(shop):
    [one] = shop.published(1)
    shop.build("2.0.0", name="other")
    promote(one.url, alias="production")
    (shop.folder / ".lifecycle/history/0000000001.json").write([b"cut"])
    result = CliRunner().invoke(main, ["list", shop.root.url])
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["other", "1", "2.0.0"] in [row[:3] for row in rows]
    assert ["shop", "unreadable"] in rows
    assert (result.exit_code, "0000000001.json is damaged" in result.stderr) == (1, True)
