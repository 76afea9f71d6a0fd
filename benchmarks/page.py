"""Each page with 200 datasets of 365 versions on S3, with a delay added to each request and without."""

import logging
import multiprocessing
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from airflow_tfrecord import DatasetSpec, build, promote, sources
from airflow_tfrecord.provider.page_urls import page_key
from airflow_tfrecord.storage.location import Location
from benchmarks import inputs
from benchmarks.bucket import DELAY_SECONDS
from benchmarks.measure import FOLDER, REPEATS
from benchmarks.slow_bucket import SlowBucket
from tests.support.page import open_client

DATASETS, VERSIONS = 200, 365
_ROOT = Location("s3://lake/data")
_DATASET = f"{page_key(_ROOT)}/set_100"
_PAGES = {
    "The datasets": "",
    "Their last page": "?page=7",
    "A search": "?q=set_19",
    "Sorted by when they were published": "?sort=published",
    "Sorted by size": "?sort=size",
    "A dataset's versions": _DATASET,
    "Its history": f"history/{_DATASET}",
    "A version": f"{_DATASET}/1.300.0",
    "A comparison": f"compare/{_DATASET}?after=1.300.0",
}


def _objects() -> dict[str, bytes]:
    """Make one dataset, with copies of the flights as its versions, each promoted. The others are like it."""
    with tempfile.TemporaryDirectory() as folder:
        splits = {"train": sources.Parquet(inputs.flights(FOLDER, 1, "parquet"), key="id")}
        first = Path(build(DatasetSpec(name="set", version="1.0.0", data_dir=folder, splits=splits)).path)
        files = {path.name: path.read_bytes() for path in first.iterdir()}
        own: dict[str, bytes] = {}
        for name in (f"1.{number}.0" for number in range(VERSIONS)):
            if name != first.name:
                shutil.copytree(first, first.parent / name, copy_function=os.link)
            promote(first.parent / name, alias="production")
            own |= {f"{name}/{file}": data for file, data in files.items()}
            own |= {f".{name}.{note}.json": b"{}" for note in ("origin", "request")}
        own |= {str(p.relative_to(first.parent)): p.read_bytes() for p in first.parent.glob(".lifecycle/*/*")}
    return {f"data/set_{number:03}/{key}": data for number in range(DATASETS) for key, data in own.items()}


def main() -> None:
    """Print a row for each page."""
    FOLDER.mkdir(exist_ok=True)
    fork = multiprocessing.get_context("fork")
    delay, requests = fork.Value("d", 0), fork.Value("i", 0)
    with SlowBucket(_objects(), delay, requests) as bucket:
        fork.Process(target=bucket.serve_forever, daemon=True).start()
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{bucket.server_port}",
            AWS_ACCESS_KEY_ID="testing",
            AWS_SECRET_ACCESS_KEY="testing",
            AWS_DEFAULT_REGION="us-east-1",
            AIRFLOW__TFRECORD__DATA_DIR=_ROOT.url,
        )
    client = open_client()
    logging.disable(logging.INFO)

    def timed(path: str, seconds: float) -> float:
        delay.value, requests.value, start = seconds, 0, time.perf_counter()
        response = client.get(f"/tfrecord/{path}")
        if response.status_code != 200 or 'class="notice' in response.text or "Unreadable" in response.text:
            raise SystemExit(response.text)
        return time.perf_counter() - start

    print("| Page | Requests | With the delay | Without | Ratio |\n" + "|---" * 5 + "|")
    for title, path in _PAGES.items():
        slow, fast = (statistics.median(timed(path, s) for _ in range(REPEATS)) for s in (DELAY_SECONDS, 0))
        print(f"| {title} | {requests.value} | {slow:.1f} s | {fast:.1f} s | {slow / fast:.1f} |", flush=True)


if __name__ == "__main__":
    main()
