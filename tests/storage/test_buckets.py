"""Objects with a Content-Encoding, and buckets whose requester pays."""

import gzip

import pytest

from airflow_tfrecord import export, sources
from airflow_tfrecord.errors import StorageError
from airflow_tfrecord.storage import location
from airflow_tfrecord.storage.object_store import split_url
from tests.support.building import head
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")


def upload_compressed(file, content):
    """Do as `gcloud storage cp --gzip-local-all` does."""
    client, (bucket, name), data = file.store.session.client, split_url(file.url), gzip.compress(content)
    if file.url.startswith("s3"):
        client.put_object(Bucket=bucket, Key=name, Body=data, ContentEncoding="gzip")
    else:
        blob = client.bucket(bucket).blob(name)
        blob.content_encoding = "gzip"
        blob.upload_from_string(data)
    return file.url


def test_object_with_a_content_encoding_is_read_or_its_cause_is_named(project, bucket_site):
    root, parquet = bucket_site.root, project.parquet({"x": [7]})
    for source, name, content in [
        (sources.CSV, "a.csv", b"x\n7\n"),
        (sources.JSONLines, "a.jsonl", b'{"x": 7}\n'),
        (sources.Text, "a.txt", b"x\n"),
        (sources.Parquet, "a.parquet", parquet.path.read_bytes()),
        (sources.Files, "a.bin", b"x"),
        (sources.ImageFolder, "cat/a.png", picture("PNG")),
    ]:
        url = upload_compressed(root / source.__name__ / name, content)
        message = project.refusal(source(f"{root}/{source.__name__}"))
        assert message.startswith(f'{url} is stored with "Content-Encoding: gzip"')

    assert head(project.build(sources.CSV(upload_compressed(root / "a.csv.gz", b"x\n7\n")))) == [{"x": 7}]
    export(source=parquet, output=project.folder / "out", compression="none")
    [shard] = (project.folder / "out").glob("part*")
    records = sources.TFRecord(upload_compressed(root / "a.tfrecord", shard.read_bytes()))
    assert head(project.build(records)) == [{"x": 7}]
    (root / "drawing.svgz").write([packed := gzip.compress(b"<svg/>")])
    assert (root / "drawing.svgz").read() == packed


@pytest.mark.parametrize("bucket_site", ["s3"], indirect=True)
def test_s3_is_paid_for_only_once_the_user_agrees(project, bucket_site, monkeypatch):
    root, front = bucket_site
    (root / "a.csv").write([b"x\n7\n"])
    front.fault = lambda request: None if request.headers.get("x-amz-request-payer") == "requester" else 403
    assert "AWS_REQUEST_PAYER=requester" in project.refusal(sources.CSV(f"{root}/a.csv"), StorageError)
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    assert head(project.build(sources.CSV(f"{root}/a.csv"), data_dir=f"{root}/data")) == [{"x": 7}]


@pytest.mark.parametrize("bucket_site", ["gcs"], indirect=True)
def test_gcs_is_paid_for_by_the_quota_project(project, bucket_site, connection):
    root, front = bucket_site
    (root / "a.csv").write([b"x\n7\n"])
    unpaid = front.refusal(400, "Bucket is a requester pays bucket but no user project provided.")
    front.fault = lambda r: None if "x-goog-user-project" in r.headers or "/token/" in r.path else unpaid
    source = sources.CSV(f"{root}/a.csv", conn_id=connection("KEY"))
    assert "the Connection's quota_project_id" in project.refusal(source, StorageError)
    connection("KEY", quota_project_id="shop-project")
    location._store.cache_clear()
    assert head(project.build(source)) == [{"x": 7}]
