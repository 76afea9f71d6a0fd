"""What the task itself reads does not grow with the data. The store tells Dask's workers by their key."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from airflow_tfrecord import export, sources, transform
from airflow_tfrecord.sources import files
from tests.support.buckets import new_bucket
from tests.support.clusters import dask_cluster
from tests.support.images import picture

ROWS = 12_000


@pytest.fixture(scope="module")
def on_dask(s3, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "WORKER")
        with dask_cluster(tmp_path_factory.mktemp("cluster")) as (_, options, _):
            patch.undo()
            yield {"runner": "DaskRunner", "beam_options": options}


def table(times):
    numbers = np.random.default_rng(0).integers(0, 1 << 60, ROWS * times)
    return pa.table({"id": numbers, "x": numbers % 1000, "text": pa.array(numbers).cast("string")})


def parquet(project, folder, times):
    for part in range(4):
        pq.write_table(table(times)[part * ROWS * times // 4 :][: ROWS * times // 4], file := io.BytesIO())
        (folder / f"{part}.parquet").write([file.getvalue()])
    return {"train": sources.Parquet(folder.url), "transform": scaled}


def scaled(row):
    return {
        "id": transform.scale_to_0_1(row["x"]),
        "bucket": transform.bucketize(row["x"], 4),
        "text": row["text"],
    }


def csv(project, folder, times):
    pyarrow.csv.write_csv(table(times), file := io.BytesIO())
    (folder / "large.csv").write([file.getvalue()])
    return {"train": sources.CSV(folder.url)}


def tfrecord(project, folder, times):
    export(source=project.parquet(table(times)), output=folder.url, num_shards=1, compression="none")
    return {"train": sources.TFRecord(folder.url)}


def images(project, folder, times):
    for n in range(8):
        (folder / f"{n % 2}/{n}.png").write([picture("PNG", size=(200 * times, 200), seed=n)])
    return {"train": sources.ImageFolder(folder.url)}


@pytest.mark.parametrize("make", [parquet, csv, tfrecord, images])
def test_bytes_that_the_task_reads_stay_flat(project, s3, on_dask, monkeypatch, make):
    # Both sizes count as large files, which have to be read to be divided.
    monkeypatch.setattr(files, "UNIT_BYTES", 1)
    read = {}
    for times in (1, 10):
        root = new_bucket(s3)
        settings = make(project, root / "in", times)
        s3.reset()
        project.build(data_dir=f"{root}/data", cache_dir=f"{root}/cache", **settings, **on_dask)
        read[times] = s3.bytes_sent_to("testing"), s3.bytes_sent_to("WORKER")
    print(f"The task and the workers read {read}")
    assert read[10][1] > 5 * read[1][1]
    # Bookkeeping of less than this stays in the task, and either size may have some.
    assert read[10][0] < read[1][0] + (64 << 10)
