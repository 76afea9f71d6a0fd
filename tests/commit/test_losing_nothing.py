"""Damage, pauses and kills around promoting and cleaning lose no version that is in use."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from airflow_tfrecord import RecordReader, load_tf_dataset, promote, withdraw
from airflow_tfrecord.catalog.lifecycle import state_of
from airflow_tfrecord.catalog.versions import is_complete
from airflow_tfrecord.commit import lease
from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.errors import CorruptDatasetError, DatasetError, InvalidSpecError, StorageError
from airflow_tfrecord.stages.publish import publish_dataset
from tests.support.building import files_of
from tests.support.faults import interrupted
from tests.support.lifecycle import Shop
from tests.support.stages import finalized, flip_a_byte

pytestmark = pytest.mark.engine("in_process")
on_disk = pytest.mark.parametrize("site", ["disk"], indirect=True)


@pytest.fixture
def shop(site, project):
    return Shop(project, site.root)


def clean(shop, keep=1):
    Cleaning(keep, timedelta(days=7), dry_run=False).run(shop.folder, None)


def shard_of(version):
    return version / "shop-train.tfrecord-00000-of-00001"


def test_damage_that_keeps_the_size_is_refused_and_is_not_counted_as_kept(shop):
    one, two = shop.published(2)
    large = np.random.default_rng(0).bytes(100_000).hex()
    three = shop.root.at(shop.build("3.0.0", large).path)
    flip_a_byte(shard_of(three))
    for action in (partial(promote, three.url, alias="production"), partial(shop.build, "3.0.0", large)):
        with pytest.raises(CorruptDatasetError, match="00000-of-00001 is missing or damaged"):
            action()
    clean(shop)
    assert list(map(is_complete, (one, two, three))) == [False, True, True]


@pytest.mark.parametrize("site", ["gcs"], indirect=True)
def test_promotion_reads_no_shard(shop, site):
    version = shop.build("1.0.0").path
    site.front.reset()
    promote(version, alias="production")
    assert not [request for request in site.front.requests if request.mentions("00000-of-00001")]


@pytest.mark.parametrize("paused", ["promote", "hold", "clean"])
def test_write_that_comes_after_its_lease_loses(bucket_site, project, monkeypatch, paused):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    shop, stalled, resume = Shop(project, bucket_site.root), threading.Event(), threading.Event()
    one, _ = shop.published(2)
    actions = {
        "promote": partial(promote, one.url, alias="production"),
        "hold": partial(hold, one, timedelta(days=1), "trainer"),
        "clean": partial(clean, shop),
    }

    def stall_the_first_entry(request):
        is_write = request.method in ("PUT", "POST")
        if is_write and request.mentions("history") and not stalled.is_set():
            stalled.set()
            resume.wait(60)
        return 403 if is_write and request.mentions("heartbeat") else None

    bucket_site.front.fault = stall_the_first_entry
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(actions[paused])
        assert stalled.wait(60)
        actions["promote" if paused == "clean" else "clean"]()
        resume.set()
    assert isinstance(first.exception(), DatasetError) or not first.result()
    assert is_complete(one) == bool(state_of(shop.folder).use_of(one.name)) == (paused == "clean")


@on_disk
def test_removed_version_can_be_built_and_promoted_again(shop):
    one, _ = shop.published(2)
    clean(shop)
    promote(shop.build("1.0.0").path, alias="production")
    assert shop.latest("production") == one.url


@on_disk
def test_version_with_an_alias_is_there_after_any_kill_while_it_is_mended(shop, project):
    spec = project.spec(project.csv("x\n1\n"), version="1.0.0", data_dir=shop.root.url, overwrite=True)
    version = shop.root.at(project.run(spec).path)
    promote(version.url, alias="production")
    whole = files_of(version)
    for write in range(100):
        shard_of(version).delete()
        splits = finalized(spec)
        with interrupted(shop.root, lambda index, *_, write=write: index == write) as fault:
            publish_dataset(splits)
        assert is_complete(version)
        if not fault.has_struck:
            break
    assert (write > 5, files_of(version)) == (True, whole)


@on_disk
def test_empty_folder_of_a_killed_cleaning_is_removed(shop):
    shop.published(1)
    os.mkdir(empty := (shop.folder / "0.9.0").url)
    clean(shop)
    assert not os.path.exists(empty)


@on_disk
@pytest.mark.parametrize("change", [partial(promote, alias="production"), partial(withdraw, reason="Wrong")])
def test_read_only_mount_is_named(shop, monkeypatch, change):
    [version], real_open = shop.published(1), os.open

    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    for name in ("mkdir", "unlink", "rename", "replace", "link", "rmdir"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr(os, "open", lambda p, f, *a: refuse(p) if f & os.O_CREAT else real_open(p, f, *a))
    with pytest.raises(StorageError, match="Read-only file system"):
        change(version.url)


def test_reader_without_a_split_takes_train_or_the_only_one(project):
    def built(*names):
        splits = {name: project.csv(f"x\n{name}\n", f"{n}.csv") for n, name in enumerate(names)}
        return project.build(splits=splits, index=True).path

    assert RecordReader(built("test", "train"), decode=True)[0] == {"x": b"train"}
    assert list(load_tf_dataset(built("all_days")).as_numpy_iterator()) == [{"x": b"all_days"}]
    for reader in (RecordReader, load_tf_dataset):
        with pytest.raises(InvalidSpecError, match="Name one of: test, training"):
            reader(built("test", "training"))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_load_tf_dataset_fails_if_its_version_is_replaced(project, file_format):
    settings = {"version": "1.0.0", "num_shards": 2, "file_format": file_format, "overwrite": True}
    examples = load_tf_dataset(project.build(project.csv("x\n1\n2\n"), **settings).path)
    project.build(project.csv("x\n3\n4\n"), **settings)
    with pytest.raises(tf.errors.OpError, match="was replaced"):
        list(examples)
