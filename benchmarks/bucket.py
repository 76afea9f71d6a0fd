"""Small files in a bucket, built into the same bucket. The store is an S3 emulator on loopback."""

import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from airflow_tfrecord.catalog.version import Version
from benchmarks.measure import REPEATS, Measurement, build_command, middle, run
from tests.support import front
from tests.support.buckets import new_bucket, running_s3

DELAY_SECONDS = 0.03


@cache
def with_and_without_delay(files: Path) -> list[Measurement]:
    """Build with a delay added to each request, and without."""
    # As many as a real store lists at once.
    front.PAGE_SIZE = 1000
    with tempfile.TemporaryDirectory() as folder, running_s3(Path(folder)) as store:
        bucket, paths = new_bucket(store), list(files.rglob("*.parquet"))
        for path in paths:
            (bucket / f"input/{path.name}").write([path.read_bytes()])

        def timed(delay: float) -> Measurement:
            store.reset()
            store.fault = lambda request: time.sleep(delay)
            seconds, peak, _ = run(build_command(bucket / "input", "--key=id", f"--data-dir={bucket}/data"))
            print(f"{len(store.requests):,} requests for {len(paths):,} files", file=sys.stderr)
            store.reset()
            [split] = Version.open(bucket / "data/benchmark/1.0.0").info.splits
            (bucket / "data").delete_folder()
            return Measurement(seconds, peak, sum(split.shard_lengths))

        rounds = [(timed(DELAY_SECONDS), timed(0)) for _ in range(REPEATS)]
    return [middle(runs) for runs in zip(*rounds, strict=True)]
