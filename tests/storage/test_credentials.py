"""Credentials that are late, that are rotated, or whose Connection cannot be looked up for a while."""

import asyncio
import json

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError, StorageError, StorageUnavailableError
from airflow_tfrecord.provider import hooks
from airflow_tfrecord.storage import location
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.triggers import DatasetVersionTrigger
from tests.support.building import head

pytestmark = pytest.mark.engine("in_process")

on_s3 = pytest.mark.parametrize("bucket_site", ["s3"], indirect=True)
on_gcs = pytest.mark.parametrize("bucket_site", ["gcs"], indirect=True)


@pytest.fixture(autouse=True)
def _no_client_is_kept():
    yield
    location._store.cache_clear()


@pytest.fixture
def file(bucket_site):
    (bucket_site.root / "file").write([b"x"])
    location._store.cache_clear()
    return bucket_site.root / "file"


@pytest.fixture
def outage(monkeypatch):
    """Return a list. While it has entries, each look-up takes one and finds nothing, as Airflow's does."""
    from airflow.sdk.execution_time import context

    failures, usual = [], context._get_connection

    def look_up(conn_id):
        return usual(failures.pop() if failures else conn_id)

    monkeypatch.setattr(context, "_get_connection", look_up)
    return failures


@pytest.fixture
def key_file(bucket_site, file, tmp_path, monkeypatch):
    """Leave boto3 only a file for its credentials."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))

    def write(key):
        (tmp_path / "keys").write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=hidden\n")
        bucket_site.front.credentials = {file.parent.parent.name: key}

    return write


def test_rotated_key_of_a_connection_is_picked_up_and_a_revoked_one_is_final(bucket_site, file, connection):
    file = Location(file.url, connection("FIRST"))
    assert file.read() == b"x"
    connection("SECOND")
    assert (file.stat().size, file.read()) == (1, b"x")

    bucket_site.front.credentials = {bucket_site.root.parent.name: "THIRD"}
    with pytest.raises(StorageError, match="403") as raised:
        file.read()
    assert not raised.value.retryable


@on_s3
def test_new_secret_under_the_old_id_is_picked_up(bucket_site, file, monkeypatch):
    hooks.use_connections()
    for token in ("first", "second"):
        given = {"conn_type": "aws", "login": "ID", "password": token, "extra": {"aws_session_token": token}}
        monkeypatch.setenv("AIRFLOW_CONN_ROTATED", json.dumps(given))
        bucket_site.front.fault = lambda r, t=token: None if r.headers["x-amz-security-token"] == t else 403
        assert Location(file.url, "rotated").read() == b"x"


def test_passing_refusals_do_not_make_an_object_absent(bucket_site, file):
    faults = iter([403, 403])
    bucket_site.front.fault = lambda request: next(faults, None)
    with pytest.raises(StorageError, match="403"):
        file.stat()
    assert file.stat().size == 1


@on_s3
def test_keys_of_the_environment_may_come_late_and_be_rotated(file, key_file):
    with pytest.raises(StorageUnavailableError, match=r"no credentials could be had\. NoCredentialsError"):
        file.read()
    for key in ("FIRST", "SECOND"):
        key_file(key)
        assert file.read() == b"x"


@on_s3
def test_connection_that_finds_no_key_does_not_stay_without_one(bucket_site, file, connection, key_file):
    file = Location(file.url, connection(None))
    with pytest.raises(StorageUnavailableError, match="no credentials"):
        file.read()
    key_file("LATE")
    assert file.read() == b"x"


@on_gcs
def test_token_that_cannot_be_refreshed_for_a_moment_is_asked_for_again(bucket_site, file, monkeypatch):
    from google.auth.credentials import Credentials
    from google.auth.exceptions import RefreshError

    failures = [RefreshError("The metadata server did not answer.")] * 2

    class Flaky(Credentials):
        def refresh(self, request):
            if failures:
                raise failures.pop()
            self.token = "fresh"

    monkeypatch.setattr("airflow_tfrecord.storage.gcs.credentials_for", lambda conn_id: Flaky())
    assert Location(file.url, "flaky").read() == b"x"
    failures += [RefreshError("invalid_grant")] * 99
    with pytest.raises(StorageUnavailableError, match=r"no credentials could be had.*invalid_grant"):
        Location(file.url, "gone").read()
    failures.clear()
    assert Location(file.url, "gone").read() == b"x"


def test_outage_of_the_look_up_is_waited_out_or_left_to_a_retry(file, connection, outage):
    file = Location(file.url, connection("FIRST"))
    outage += ["nobody"] * 5
    with pytest.raises(InvalidSpecError, match="is not defined, or Airflow could not reach") as raised:
        file.read()
    assert raised.value.retryable
    outage += ["nobody"] * 2
    assert file.read() == b"x"

    connection("SECOND")
    outage += ["nobody"] * 50
    with pytest.raises(StorageUnavailableError, match="was there, but cannot be looked up now"):
        file.read()


@on_s3
def test_trigger_outlasts_an_outage_and_the_sensor_names_an_unknown_connection(
    bucket_site, connection, outage
):
    dataset = bucket_site.root / "shop"
    (dataset / "1.0.0/dataset_info.json").write([b"{}"])
    trigger = DatasetVersionTrigger(url=dataset.url, conn_id=connection("KEY"), version=None, interval=0.01)
    outage += ["nobody"] * 20
    with pytest.raises(InvalidSpecError, match="is not defined"):
        trigger.look()

    async def first():
        return await anext(trigger.run())

    assert asyncio.run(first()).payload["path"] == f"{dataset}/1.0.0"
    assert outage == []


@on_s3
@pytest.mark.engine("beam")
def test_worker_asks_again_when_the_task_could_not_look_up(project, bucket_site, connection, outage):
    conn_id, seen = connection("KEY"), []
    Location(f"{bucket_site.root}/in.parquet", conn_id).write([project.parquet({"x": [7]}).path.read_bytes()])

    def fail_once_the_task_has_its_client(request):
        seen.append(request)
        outage.extend(["nobody"] * (len(seen) == 1))

    bucket_site.front.fault = fail_once_the_task_has_its_client
    source = sources.Parquet(f"{bucket_site.root}/in.parquet", conn_id=conn_id)
    assert head(project.build(source, workers=2)) == [{"x": 7}]
    assert outage == []
