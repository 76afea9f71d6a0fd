"""What the names and sizes of a version's files say of it."""

from pathlib import Path

import pytest

from airflow_tfrecord import promote
from airflow_tfrecord.catalog.condition import condition_of
from airflow_tfrecord.catalog.listing import versions_of
from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.storage.location import Location
from tests.support.buckets import new_bucket
from tests.support.lifecycle import Shop

pytestmark = pytest.mark.engine("in_process")


def built(project, shards):
    folder = Path(project.build(project.parquet({"n": range(30)}), num_shards=shards).path)
    return Location(str(folder)), sorted(folder.glob("*.tfrecord-*"))


def test_each_file_that_is_gone_or_short_is_named(project):
    folder, (first, _, third) = built(project, 3)
    assert condition_of(folder).health == "published"
    size = third.stat().st_size
    first.unlink()
    third.write_bytes(b"cut")
    found = condition_of(folder)
    assert found.health == "damaged"
    assert found.problems == [f"{first} is missing.", f"{third} has 3 bytes, and should have {size}."]


@pytest.mark.parametrize(("shards", "said"), [(1, "00000-of-00001 has"), (3, "00002-of-00003 is cut short")])
def test_short_shard_is_found_without_a_manifest(project, shards, said):
    folder, files = built(project, shards)
    (folder / "manifest.json").delete()
    assert condition_of(folder).problems == [f"{folder}/manifest.json is missing."]
    (folder / "statistics.json").delete()
    assert condition_of(folder).problems == []
    files[0].write_bytes(files[0].read_bytes()[:-1])
    assert said in condition_of(folder).problems[0]
    with pytest.raises(CorruptDatasetError, match=said):
        promote(folder.url, alias="production")


def test_version_that_cannot_be_read_is_listed_with_the_others(project, s3):
    shop = Shop(project, new_bucket(s3))
    shop.published(2)
    s3.fault = lambda request: 403 if request.mentions("2.0.0/") else None
    listed = [(each.version, each.state) for each in versions_of(shop.folder)]
    s3.reset()
    assert listed == [("2.0.0", "unreadable"), ("1.0.0", "published")]


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_emptied_shard_and_lost_features_are_found_without_a_manifest(project, file_format):
    folder = Path(project.build(project.csv("x\n1\n"), file_format=file_format, statistics=False).path)
    (folder / "manifest.json").unlink()
    assert condition_of(Location(str(folder))).problems == []
    [shard] = folder.glob("*-00000-of-*")
    shard.write_bytes(b"")
    (folder / "features.json").unlink()
    assert condition_of(Location(str(folder))).problems == [
        f"{shard} has only 0 bytes.",
        f"{folder}/features.json is missing.",
    ]
