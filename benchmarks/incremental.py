"""Encoding 31 flights-sized files: cold, and with 30 of them in the cache."""

import json
import shutil
import sys
from functools import cache
from pathlib import Path

from airflow_tfrecord import DatasetSpec, sources
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.stages.prepare import prepare_dataset
from benchmarks.measure import Measurement, run

_DAYS = 31


@cache
def warm_and_cold(flights: Path, folder: Path) -> tuple[Measurement, Measurement]:
    """Time the encode task after one file is added, and on the same files without a cache."""

    def encode(version: str, cache_dir: Path | None) -> Measurement:
        splits = {"train": sources.Parquet(folder / "raw")}
        spec = DatasetSpec(
            name="days", version=version, data_dir=folder / version, splits=splits, cache_dir=cache_dir
        )
        with Engine() as engine:
            prepared = json.dumps(prepare_dataset(spec, engine).to_xcom())
        seconds, peak, output = run([sys.executable, "-m", "benchmarks.encode_task", prepared])
        shutil.rmtree(folder / version)
        return Measurement(seconds, peak, int(output.split()[-1]))

    shutil.rmtree(folder, ignore_errors=True)
    (folder / "raw").mkdir(parents=True)
    for day in range(_DAYS):
        if day == _DAYS - 1:
            encode("1.0.0", folder / "cache")
        shutil.copy(flights, folder / f"raw/{day:02}.parquet")
    warm, cold = encode("2.0.0", folder / "cache"), encode("3.0.0", None)
    shutil.rmtree(folder)
    return warm, cold
