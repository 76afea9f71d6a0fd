"""The stores themselves meet S3 twice: on moto, and with --seaweedfs on that."""

import pytest

from tests.support.buckets import open_site


@pytest.fixture(params=["disk", "gcs", "s3"])
def site(request, tmp_path, monkeypatch):
    return open_site(request, tmp_path, monkeypatch)


@pytest.fixture(params=["gcs", "s3"])
def bucket_site(request, tmp_path, monkeypatch):
    return open_site(request, tmp_path, monkeypatch)
