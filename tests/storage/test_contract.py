"""What every store must do."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, product

import numpy as np
import pytest

from airflow_tfrecord.errors import StorageError, StorageUnavailableError
from airflow_tfrecord.storage import object_store, s3
from airflow_tfrecord.storage.checked import read_sealed, seal, write_checked
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import CHUNK_BYTES, NotFoundError

LARGE = np.random.default_rng(0).bytes(2 * CHUNK_BYTES + 12_345)


def in_chunks(data):
    return (data[start : start + 3_000_000] for start in range(0, len(data), 3_000_000))


@pytest.mark.parametrize("through", [False, True])
@pytest.mark.parametrize("size", [0, 100, CHUNK_BYTES, len(LARGE)])
def test_stream_is_stored_whole_with_its_checksum(site, size, through):
    stored = write_checked(site.root, "a/é +%20.bin", in_chunks(LARGE[:size]), through=through)
    file = site.root / stored.name
    assert file.read() == LARGE[:size]
    assert (file.stat().size, file.stat().identity) == (size, stored.identity)
    assert stored.is_intact_in(site.root)


def test_ranges_may_be_empty_or_reach_past_the_end(site):
    file = site.root / "file"
    file.write([b"0123456789"])
    ranges = {(0, 1): b"0", (2, 5): b"234", (8, 99): b"89", (3, 3): b"", (7, None): b"789", (10, 12): b""}
    assert {span: file.read(*span) for span in ranges} == ranges


@pytest.mark.parametrize("size", [10, len(LARGE)])
def test_failed_write_leaves_what_was_there(site, size):
    def failing():
        yield from in_chunks(LARGE[:size])
        raise KeyboardInterrupt

    (site.root / "old").write([b"old"])
    for name, through in product(("old", "new"), (False, True)):
        with pytest.raises(KeyboardInterrupt):
            write_checked(site.root, name, failing(), through=through)
    assert list(site.root.files()) == ["old"]
    assert (site.root / "old").read() == b"old"


def test_missing_file_and_folder(site):
    (site.root / "folder/file").write([b"x"])
    assert (site.root / "gone").stat() is None
    assert (site.root / "folder").stat() is None
    assert (site.root / "gone").files() == {}
    (site.root / "gone").delete()
    with pytest.raises(NotFoundError, match="root/gone"):
        (site.root / "gone").read()


def test_identity_guards_reads_and_deletes(site):
    file = site.root / "file"
    first = write_checked(site.root, "file", [b"one"])
    assert file.read(identity=first.identity) == b"one"
    second = file.write([b"two"])
    assert not first.is_intact_in(site.root)
    with pytest.raises(NotFoundError):
        file.read(identity=first.identity)
    file.delete(first.identity)
    assert file.read() == b"two"
    file.delete(second)
    assert file.stat() is None


def test_of_many_who_create_one_file_exactly_one_does(site):
    file = site.root / "lease"
    with ThreadPoolExecutor(8) as pool:
        created = list(pool.map(lambda n: file.create(b"%d" % n), range(8)))
    assert sum(created) == 1
    assert file.read() == b"%d" % created.index(True)


def test_listing_goes_through_every_page_and_stays_in_its_folder(site):
    names = [f"val/{n:02}" for n in range(20)] + [f"val/sub{n}/deep/file" for n in range(9)]
    for name in [*names, "val_hard/file"]:
        (site.root / name).write([b"x"])
    folder = site.root / "val"
    assert sorted(site.root.relative(file.url) for file in folder.store.walk(folder.url)) == sorted(names)
    files, folders = folder.store.children(folder.url)
    assert (len(files), sorted(folders)) == (20, [f"{folder}/sub{n}" for n in range(9)])
    folder.delete_folder()
    assert [file.url for file in folder.store.walk(site.root.url)] == [f"{site.root}/val_hard/file"]


def test_copy_passes_no_data_through_the_client(site, monkeypatch):
    monkeypatch.setattr(s3, "COPY_PART_BYTES", CHUNK_BYTES)
    for name, data in {"small": b"abc", "large": LARGE}.items():
        (site.root / name).write([data])
        source = (site.root / name).stat()
        if site.front:
            site.front.reset()
        site.root.store.copy(source, f"{site.root}/copies/{name}")
        if site.front:
            assert sum(int(r.headers.get("content-length", 0)) for r in site.front.requests) < 1000
            assert not any(r.method == "GET" and r.mentions("/root/") for r in site.front.requests)
        assert (site.root / f"copies/{name}").read() == data


def test_damaged_document_reads_as_absent(site):
    file = site.root / "receipt.json"
    file.write([seal({"count": 123})])
    assert read_sealed(file, dict) == {"count": 123}
    file.write([file.read().replace(b'"count":123', b'"count":124')])
    assert read_sealed(file, dict) is None


def test_copy_of_a_changed_object_fails(bucket_site):
    file = bucket_site.root / "file"
    file.write([b"one"])
    seen = file.stat()
    file.write([b"two"])
    with pytest.raises(NotFoundError):
        file.store.copy(seen, f"{file}-copy")


@pytest.mark.parametrize("fault", [429, 503, "cut", "half", "lost", "unsized"])
def test_every_request_may_fail_once(bucket_site, fault):
    root, front = bucket_site
    faults = cycle([fault, None])
    front.fault = lambda request: next(faults) if request.mentions("root") else None

    for name, data in {"small": b"abc", "large": LARGE}.items():
        stored = write_checked(root, name, in_chunks(data))
        assert stored.is_intact_in(root)
        root.store.copy((root / name).stat(), f"{root}/copy")
        assert (root / "copy").read() == data
        assert (root / "copy").read(1, 3) == data[1:3]
    assert (root / "lease").create(b"mine")
    assert not (root / "lease").create(b"theirs")
    (root / "copy").delete((root / "copy").stat().identity)
    assert sorted(root.files()) == ["large", "lease", "small"]


def test_retries_are_in_one_layer_and_end_at_the_deadline(bucket_site, monkeypatch, caplog):
    root, front = bucket_site
    monkeypatch.setattr(object_store, "DEADLINE_SECONDS", 0.5)
    front.fault = lambda request: 503
    with pytest.raises(StorageUnavailableError, match="root/file was unavailable"):
        (root / "file").write([b"x"])
    assert (
        sum(request.mentions("root/file") for request in front.requests)
        == caplog.text.count("Trying again") + 1
        > 2
    )


def test_refusal_fails_at_once_and_names_the_object(bucket_site):
    root, front = bucket_site
    front.fault = lambda request: 403
    file = root / "file"
    for action in (file.read, file.stat, file.files, file.delete, lambda: file.write([b"x"])):
        front.requests.clear()
        with pytest.raises(StorageError, match="root/file") as raised:
            action()
        assert not raised.value.retryable
        # A refusal may mean that there is no such object, which two listings could tell.
        asked = sum(request.mentions("root/file") for request in front.requests)
        assert asked == (3 if action in (file.read, file.stat) else 1)


@pytest.mark.parametrize("bucket_site", ["gcs"], indirect=True)
def test_lost_upload_session_may_be_retried(bucket_site):
    bucket_site.front.fault = lambda request: 410 if "upload_id" in request.query else None
    with pytest.raises(StorageUnavailableError, match="root/file broke off"):
        (bucket_site.root / "file").write([LARGE])


def test_missing_bucket_fails_at_once(bucket_site):
    file = Location(bucket_site.root.url[:5] + "no-such-bucket/file")
    for action in (file.files, lambda: file.write([b"x"])):
        with pytest.raises(StorageError, match="no-such-bucket/file") as raised:
            action()
        assert not raised.value.retryable


@pytest.mark.parametrize("fault", ["half", "lost", "unsized"])
def test_upload_outlasts_a_broken_reply_to_any_one_of_its_requests(bucket_site, fault):
    root, front = bucket_site
    data = LARGE[: CHUNK_BYTES + 5]
    (root / "counted").write([data])
    for index in range(len(front.requests)):
        faults = iter([None] * index + [fault])
        front.fault = lambda request, faults=faults: next(faults, None)
        stored = write_checked(root, str(index), [data])
        front.reset()
        assert (root / stored.name).read(identity=stored.identity) == data


def test_store_that_denies_an_object_and_refuses_to_create_it_is_given_up_on(bucket_site, monkeypatch):
    root, front = bucket_site
    monkeypatch.setattr(object_store, "FIRST_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(object_store, "DEADLINE_SECONDS", 1)
    front.fault = lambda request: None if request.method == "GET" else 412
    with pytest.raises(StorageUnavailableError, match="root/file"):
        (root / "file").create(b"x")
    assert 4 <= sum(request.mentions("root/file") for request in front.requests) < 80


def test_requests_leave_no_thread_local_to_the_garbage_collector(bucket_site):
    """On Python 3.11, collecting one while Dask's profiler lists the threads deadlocks the worker."""
    file = bucket_site.root / "file"
    file.create(b"x")
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert (file.create(b"x"), file.read(), len(file.parent.files())) == (True, b"x", 1)
        gc.collect()
        assert [each for each in gc.garbage if type(each) is threading.local] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_naming_folders_takes_no_request_for_hidden_files(site):
    for name in [*(f".{n}.json" for n in range(20)), ".staging/a", "b/c/d", "1.0.0/a", "file"]:
        (site.root / name).write([b"x"])
    if site.front:
        site.front.requests.clear()
    assert site.root.folder_names() == ["1.0.0", "b"]
    assert not site.front or len(site.front.requests) == 1
