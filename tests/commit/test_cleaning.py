import pytest
from click.testing import CliRunner

from airflow_tfrecord import latest_version
from airflow_tfrecord.catalog.listing import versions_of
from airflow_tfrecord.cli import main
from airflow_tfrecord.commit import lease
from airflow_tfrecord.stages.publish import publish_dataset
from airflow_tfrecord.storage.location import Location
from tests.support.building import head
from tests.support.faults import interrupted
from tests.support.lifecycle import Shop
from tests.support.stages import everything_in, finalized

pytestmark = pytest.mark.engine("in_process")


def clean(folder, *options):
    result = CliRunner().invoke(main, ["clean", str(folder), *map(str, options)], catch_exceptions=False)
    return result.stdout + result.stderr


def versions(dataset):
    return {name.split("/")[0] for name in everything_in(dataset)} - {".lifecycle"}


@pytest.fixture
def spec(site, project):
    def make(version, **settings):
        source = project.csv(f"x\nv{version}\n", f"{version}.csv")
        return project.spec(
            source, version=version, data_dir=site.root.url, cache_dir=f"{site.root}/cache", **settings
        )

    return make


def publish(spec):
    return publish_dataset(finalized(spec))


def test_highest_versions_are_kept_whatever_order_they_were_built_in(site, spec):
    for version in ("1.10.0", "1.2.0", "1.9.0"):
        publish(spec(version))
    dataset, options = site.root / "shop", ("--keep", 2, "--cache-dir", site.root / "cache")
    (dataset / "2.0.0/unfinished").write([b"x"])
    assert latest_version(name="shop", data_dir=site.root.url) == f"{dataset}/1.10.0"
    assert latest_version(name="other", data_dir=site.root.url) is None

    before = everything_in(site.root)
    planned = clean(dataset, *options, "--dry-run")
    assert everything_in(site.root) == before
    assert clean(dataset, *options) == planned.replace("Would remove", "Removed")
    assert versions(dataset) == {"1.9.0", "1.10.0", "2.0.0"}
    assert dataset.files().keys() == {
        f".{v}.{note}.json" for v in ("1.9.0", "1.10.0") for note in ("request", "files")
    }
    # Each of the two versions has its rows there as they were read, and encoded.
    assert sum(name.endswith(".run") for name in everything_in(site.root / "cache")) == 4
    assert clean(dataset, *options) == "Nothing to remove.\n"


def test_only_our_own_files_are_deleted(site, spec, project):
    publish(spec("2.0.0"))
    Shop(project, site.root).add("3.0.0")
    theirs = [
        "shop/1.0.0/dataset_info.json",
        "shop/2.0.0/notes.txt",
        "shop/.staging/theirs/x",
        "cache/shop/.entries/x",
    ]
    for name in theirs:
        (site.root / name).write([b"{}"])
    clean(site.root / "shop", "--keep", 1, "--abandoned-after", 0, "--cache-dir", site.root / "cache")
    assert set(theirs) <= everything_in(site.root).keys()
    assert list((site.root / "shop/2.0.0").files()) == ["notes.txt"]


def test_running_build_keeps_its_staging_and_cache_until_it_is_abandoned(site, spec):
    publish(spec("3.0.0"))
    running, dataset = finalized(spec("1.0.0")), site.root / "shop"
    finalized(spec("2.0.0"))
    assert clean(dataset, "--keep", 1, "--cache-dir", site.root / "cache") == "Nothing to remove.\n"
    assert head(publish_dataset(running)) == [{"x": "v1.0.0"}]

    assert "abandoned" in clean(dataset, "--abandoned-after", 0, "--cache-dir", site.root / "cache")
    assert versions(dataset) == {"1.0.0", "3.0.0"}
    # Each of the two versions has its rows there as they were read, and encoded.
    assert sum(name.endswith(".run") for name in everything_in(site.root / "cache")) == 4


def test_version_that_is_being_overwritten_is_left_alone(site, spec, project):
    Shop(project, site.root).published(2)
    finalized(spec("1.0.0", overwrite=True))
    assert clean(site.root / "shop", "--keep", 1) == "Nothing to remove.\n"


def test_interrupted_cleaning_leaves_nothing_loadable_and_is_finished_later(site, project, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1)
    Shop(project, site.root).published(2)
    with interrupted(
        site.root, lambda _, __, url: "/1.0.0/" in url and not url.endswith("/dataset_info.json")
    ):
        clean(site.root / "shop", "--keep", 1)
    assert {"manifest.json", "dataset_info.json"} & (site.root / "shop/1.0.0").files().keys() == {
        "manifest.json"
    }
    clean(site.root / "shop")
    assert versions(site.root / "shop") == {"2.0.0"}


def test_each_config_keeps_its_own_and_a_whole_data_dir_is_refused(project):
    source = project.csv("x\n1\n")
    for config in ("eu", "eu", "us"):
        project.build(source, config=config)
    for _ in range(2):
        project.build(source, name="other")
    assert "Give the folder of one" in clean(project.data_dir, "--keep", 1)
    clean(project.data_dir / "shop", "--keep", 1)
    assert sorted(path.parent.name for path in project.data_dir.rglob("manifest.json")) == [
        "2.0.0",
        "3.0.0",
        "4.0.0",
        "5.0.0",
    ]


def test_emptied_folders_are_neither_a_build_nor_a_version(project):
    for version in ("1.0.0", "2.0.0"):
        project.build(project.csv("x\n1\n"), version=version)
    dataset = project.data_dir / "shop"
    for left in (f".staging/1.0.0-{'0' * 16}/scan", "3.0.0"):
        (dataset / left).mkdir(parents=True)
    assert f"Removed {dataset}/1.0.0" in clean(dataset, "--keep", 1)
    assert [each.version for each in versions_of(Location(str(dataset)))] == ["2.0.0"]
