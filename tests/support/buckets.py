"""Fixtures for the three stores. GCS and S3 are servers on loopback, each behind a front."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pytest

from airflow_tfrecord.storage import object_store
from airflow_tfrecord.storage.location import Location
from tests.support.front import Front, GCSFront, RealS3Front, Request, S3Front
from tests.support.loopback import free_port, is_listening, wait_until

# What is built on the stores' contract meets S3 on SeaweedFS, which is a real server and faster than moto.
BUCKETS = ["gcs", pytest.param("s3", marks=pytest.mark.seaweedfs)]


def pytest_addoption(parser):
    parser.addoption("--seaweedfs", metavar="WEED", help="Run only the tests of S3, against this program.")


def pytest_collection_modifyitems(config, items):
    def uses_s3(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        return "s3" in (*item.fixturenames, given.get("site"), given.get("bucket_site"))

    if config.getoption("seaweedfs"):
        items[:] = filter(uses_s3, items)
    else:
        items[:] = [item for item in items if not item.get_closest_marker("seaweedfs")]


@contextmanager
def _server(folder, front_class, port, command, **options):
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, **options) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port))
            if process.poll() is None:
                front = front_class(port)
                yield front
                front.shutdown()
            assert process.poll() is None, f"The server ended:\n{(folder / 'log').read_text()[-3000:]}"
        finally:
            process.kill()


def _emulator(folder, front_class, *arguments):
    port = free_port()
    command = [sys.executable, "-m", *arguments, "--host", "127.0.0.1", "--port", str(port)]
    return _server(folder, front_class, port, command)


def _seaweedfs(folder, program):
    parts = ("master", "volume", "filer", "s3")
    options = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options |= {f"{part}.localSocket": f"{part}.sock" for part in parts[2:]}
    options |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "s3.port.iceberg": 0}
    # Each bucket takes volumes of its own: seven, unless the environment says one.
    options |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "volume.max": 500}
    # The front checks keys. The server cannot, as the front's shorter pages break a request's signature.
    anyone = {"name": "anonymous", "actions": ["Admin:bucket-*", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [anyone]}))
    options |= {"s3.config": "s3.json", "s3.iam": "false"}
    command = [os.path.abspath(program), "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
    front = partial(RealS3Front, filer_port=options["filer.port"])
    return _server(folder, front, options["s3.port"], command, env={"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"})


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    with _emulator(
        tmp_path_factory.mktemp("gcs"), GCSFront, "gcp_storage_emulator", "start", "--in-memory"
    ) as front:
        os.environ["STORAGE_EMULATOR_HOST"] = front.url
        yield front


@contextmanager
def running_s3(folder, seaweedfs=None):
    with _seaweedfs(folder, seaweedfs) if seaweedfs else _emulator(folder, S3Front, "moto.server") as front:
        os.environ.update(
            AWS_ENDPOINT_URL=front.url,
            AWS_ACCESS_KEY_ID="testing",
            AWS_SECRET_ACCESS_KEY="testing",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_CONFIG_FILE=os.devnull,
        )
        yield front


@pytest.fixture(scope="session")
def s3(tmp_path_factory, pytestconfig):
    with running_s3(tmp_path_factory.mktemp("s3"), pytestconfig.getoption("seaweedfs")) as front:
        yield front


def new_bucket(front):
    name = f"bucket-{secrets.token_hex(4)}"
    if isinstance(front, S3Front):
        assert front.forward(Request("PUT", f"/{name}", {}, b"")).status == 200
        if isinstance(front, RealS3Front):
            front.keep_empty_folders(name)
        return Location(f"s3://{name}")
    # Soft deletion, which is on by default, would make the emulator slower with every deleted object.
    body = f'{{"name": "{name}", "softDeletePolicy": {{"retentionDurationSeconds": "0"}}}}'.encode()
    with front.lock:
        assert (
            front.forward(Request("POST", "/storage/v1/b", {"content-type": "application/json"}, body)).status
            == 200
        )
    return Location(f"gs://{name}")


class Site(NamedTuple):
    """An empty folder on some store, and that store's front if it is a bucket."""

    root: Location
    front: Front | None

    def clear(self, folder):
        """Delete a folder. The GCS emulator slows down with all that it has ever held, so it starts anew."""
        if isinstance(self.front, GCSFront):
            self.front.forward(Request("GET", "/wipe?keep-buckets=true", {}, b""))
        else:
            folder.delete_folder()


def open_site(request, tmp_path, monkeypatch):
    if request.param == "disk":
        return Site(Location(str(tmp_path / "root")), None)
    monkeypatch.setattr(object_store, "FIRST_WAIT_SECONDS", 0.001)
    front = request.getfixturevalue(request.param)
    front.reset()
    if request.param == "gcs":
        front.forward(Request("GET", "/wipe", {}, b""))
    return Site(new_bucket(front) / "root", front)


@pytest.fixture(params=["disk", *BUCKETS])
def site(request, tmp_path, monkeypatch):
    return open_site(request, tmp_path, monkeypatch)


@pytest.fixture(params=BUCKETS)
def bucket_site(request, tmp_path, monkeypatch):
    return open_site(request, tmp_path, monkeypatch)
