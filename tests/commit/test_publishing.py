import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.commit import lease
from airflow_tfrecord.errors import CorruptDatasetError, StorageError, VersionExistsError
from airflow_tfrecord.stages.publish import publish_dataset
from tests.support.building import files_of, head, load
from tests.support.faults import interrupted
from tests.support.images import picture
from tests.support.stages import everything_in, finalized, flip_a_byte

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def spec_of(project):
    """Make a spec for version 1.0.0 whose examples all hold one letter."""

    def spec(site, letter, **settings):
        source = project.csv("x\n" + f"{letter}\n" * 6, f"{letter}/t.csv")
        return project.spec(
            source, **{"version": "1.0.0", "data_dir": site.root.url, "num_shards": 2} | settings
        )

    return spec


def letters(site):
    class Published:
        path = f"{site.root}/shop/1.0.0"

    return {row["x"] for row in head(Published)}


@pytest.mark.engine("beam")
def test_input_staging_and_output_may_all_be_on_any_store(site, project):
    inputs = {
        "day=1/a.csv": b"x\n1\n",
        "day=1/_SUCCESS": b"",
        "b.parquet": project.parquet({"x": [2.5]}).path.read_bytes(),
        "pets/cat/c.png": picture("PNG"),
    }
    for name, data in inputs.items():
        (site.root / f"raw/{name}").write([data])
        project.file(f"raw/{name}", data)

    def built(raw, data_dir, workers):
        tables = {"train": sources.CSV(f"{raw}/*/*.csv"), "test": sources.Parquet(f"{raw}/b.parquet")}
        settings = {"version": "1.0.0", "data_dir": data_dir, "config": "all"}
        return [
            files_of(project.build(splits=tables, **settings, workers=workers)),
            files_of(project.build(sources.ImageFolder(f"{raw}/pets"), name="pets", **settings)),
        ]

    there = built(site.root / "raw", f"{site.root}/tfds", 2 if site.front else 1)
    assert there == built(project.folder / "in/raw", project.data_dir, 1)
    assert not any(".staging" in name for name in everything_in(site.root))
    for name, data in there[0].items():
        project.file(f"download/{name}", data)
    assert [(row["x"], row["day"]) for row in load(project.folder / "in/download")] == [(1, 1)]


def test_same_content_again_changes_nothing_and_other_content_is_refused(project, site, spec_of):
    assert project.run(spec_of(site, "a")).changed
    before = everything_in(site.root)
    assert not project.run(spec_of(site, "a")).changed
    assert not project.run(spec_of(site, "a", overwrite=True)).changed
    for other in (
        spec_of(site, "b"),
        spec_of(site, "a", num_shards=3),
        spec_of(site, "a", description="New."),
    ):
        with pytest.raises(VersionExistsError, match="overwrite"):
            project.run(other)
    assert everything_in(site.root) == before


def test_overwrite_leaves_no_file_of_the_old_build(site, spec_of, project):
    project.run(spec_of(site, "a", num_shards=5, features={"x": "label"}))
    replaced = project.run(spec_of(site, "b", overwrite=True, schema_from=None))
    assert files_of(replaced) == files_of(
        project.run(spec_of(site, "b", data_dir=project.data_dir, schema_from=None))
    )
    assert len(everything_in(site.root)) == len(files_of(replaced))


def test_failed_overwrite_loses_nothing(project, site, spec_of):
    before = files_of(project.run(spec_of(site, "a")))
    splits = finalized(spec_of(site, "b", overwrite=True))
    last_step = ("1.0.0",) if site.front is None else ("1.0.0/dataset_info.json",)
    with interrupted(
        site.root, lambda _, method, url: method != "delete" and url.endswith(last_step), "is full"
    ) as fault:
        publish_dataset(splits)
    assert fault.has_struck
    assert files_of(f"{site.root}/shop/1.0.0") == before


def test_damaged_version_is_mended_only_by_overwrite(project, site, spec_of):
    before = files_of(project.run(spec_of(site, "a")))
    (site.root / "shop/1.0.0/shop-train.tfrecord-00000-of-00002").delete()
    with pytest.raises(CorruptDatasetError, match="00000-of-00002"):
        project.run(spec_of(site, "a"))
    flip_a_byte(site.root / "shop/1.0.0/features.json")
    assert files_of(project.run(spec_of(site, "a", overwrite=True))) == before


def test_folder_that_others_wrote_is_replaced_only_by_overwrite(project, site, spec_of):
    (site.root / "shop/1.0.0/theirs.txt").write([b"keep"])
    with pytest.raises(VersionExistsError, match="did not write it"):
        project.run(spec_of(site, "a"))
    assert "theirs.txt" not in files_of(project.run(spec_of(site, "a", overwrite=True)))


def test_of_two_builds_with_other_content_exactly_one_wins(site, spec_of):
    staged = {letter: finalized(spec_of(site, letter)) for letter in "ab"}
    with ThreadPoolExecutor(2) as pool:
        results = {letter: pool.submit(publish_dataset, splits) for letter, splits in staged.items()}
    [winner] = [letter for letter, result in results.items() if result.exception() is None]
    assert [type(r.exception()) for letter, r in results.items() if letter != winner] == [VersionExistsError]
    assert letters(site) == {winner}


def test_dataset_info_is_written_last(bucket_site, spec_of):
    splits = finalized(spec_of(bucket_site, "a"))
    bucket_site.front.reset()
    publish_dataset(splits)
    writes = [
        r for r in bucket_site.front.requests if r.method in ("PUT", "POST") and r.mentions("shop/1.0.0/")
    ]
    assert [r.path.endswith("dataset_info.json") for r in writes] == [False] * 6 + [True]


def test_publisher_that_died_does_not_block_the_version(project, bucket_site, spec_of, monkeypatch):
    with interrupted(bucket_site.root, lambda _, method, url: url.endswith("1.0.0/dataset_info.json")):
        project.run(spec_of(bucket_site, "a", num_shards=5))
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    assert len(files_of(project.run(spec_of(bucket_site, "b")))) == 7
    assert letters(bucket_site) == {"b"}


@pytest.mark.parametrize("is_silent", [True, False])
def test_slow_publisher_keeps_its_lease_and_a_silent_one_is_fenced_off(
    bucket_site, spec_of, monkeypatch, is_silent
):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.5)
    slow, other = (finalized(spec_of(bucket_site, letter)) for letter in "ab")
    stalled, resume = threading.Event(), threading.Event()

    def stall_the_first_commit(request):
        if request.mentions("heartbeat") and request.method in ("PUT", "POST") and is_silent:
            return 403
        if (
            request.method in ("PUT", "POST")
            and request.mentions("shop/1.0.0/dataset_info.json")
            and not stalled.is_set()
        ):
            stalled.set()
            resume.wait(60 if is_silent else 3)
        return None

    bucket_site.front.fault = stall_the_first_commit
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(publish_dataset, slow)
        assert stalled.wait(60)
        second = pool.submit(publish_dataset, other)
        second.exception()
        resume.set()
    winner, loser = (second, first) if is_silent else (first, second)
    assert winner.result().changed
    assert isinstance(loser.exception(), StorageError if is_silent else VersionExistsError)
    assert letters(bucket_site) == {"b" if is_silent else "a"}


def test_paused_overwriter_deletes_nothing_of_its_successor(project, bucket_site, spec_of, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1)
    project.run(spec_of(bucket_site, "a", num_shards=3))
    paused, successor = (finalized(spec_of(bucket_site, letter, overwrite=True)) for letter in "bc")
    stalled, resume = threading.Event(), threading.Event()

    def stall_the_first_delete(request):
        if request.mentions("heartbeat") and request.method in ("PUT", "POST"):
            return 403
        if request.method == "DELETE" and request.mentions("shop/1.0.0/") and not stalled.is_set():
            stalled.set()
            resume.wait(60)
        return None

    bucket_site.front.fault = stall_the_first_delete
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(publish_dataset, paused)
        assert stalled.wait(60)
        published = files_of(publish_dataset(successor))
        resume.set()
    assert first.exception().retryable
    assert files_of(bucket_site.root / "shop/1.0.0") == published


def test_manifest_lists_inputs_settings_and_every_shard(project):
    import google_crc32c

    source = project.csv("id\n1\n2\n3\n", key="id", null_values=["-"])
    dataset = project.build(source, num_shards=2)
    manifest = json.loads(Path(dataset.path, "manifest.json").read_text())
    assert manifest["format"] == 1
    assert manifest["settings"]["num_shards"] == 2
    assert manifest["inputs"] == [
        {
            "splits": ["train"],
            "source": {"kind": "CSV", "key": "id", "null_values": ["-"]},
            "files": {"table.csv": 9},
        }
    ]
    shards = sorted((name, data) for name, data in files_of(dataset).items() if "tfrecord" in name)
    assert manifest["splits"]["train"]["shards"] == [
        {"name": name, "count": count, "size": len(data), "crc32c": google_crc32c.value(data)}
        for (name, data), count in zip(shards, [2, 1], strict=True)
    ]
