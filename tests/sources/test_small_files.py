"""Many small files are fetched whole, and profiled and encoded together, with the same result."""

import json
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_tfrecord import preview, sources, steps, transform
from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.pipeline import scan_unit, spool, tiny_units
from airflow_tfrecord.pipeline.encoding import by_split
from airflow_tfrecord.sources import parquet
from airflow_tfrecord.sources.parquet import reading
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.splitting import Stratified
from airflow_tfrecord.staging.prepared import load_prepared
from airflow_tfrecord.storage.location import Location, stat_all
from tests.support.building import files_of, head
from tests.support.stages import flip_a_byte, stages_of, through

pytestmark = pytest.mark.engine("in_process")

FILES = 70


def one_by_one(monkeypatch):
    monkeypatch.setattr(parquet, "_FEW_FILES", 10**9)
    monkeypatch.setattr(reading, "TINY_ROWS", 0)
    monkeypatch.setattr(scan_unit, "TINY_ROWS", 0)
    monkeypatch.setattr(by_split, "can_join", lambda one, other: False)


def folder_of(project, table_of, **options):
    for part in range(FILES):
        project.parquet(table_of(part), f"t/day={part % 3}/{part:02}.parquet")
    return sources.Parquet(project.folder / "in/t", **options)


def varied(part):
    pick, rows = random.Random(part), [3, 0, 5, 1][part % 4]
    return {
        "id": pa.array(range(10 * part, 10 * part + rows), pa.int64()),
        "n": pa.array([pick.choice([None, -1, 2**40 * (part == 50)]) for _ in range(rows)], pa.int64()),
        "word": pa.nulls(rows) if part % 9 == 0 else pa.array(["é" * part] * rows, pa.string()),
        "list": pa.array([[0.5] * pick.randrange(3) for _ in range(rows)], pa.list_(pa.float64())),
    } | ({"late": pa.array([True] * rows, pa.bool_())} if part > 60 else {})


@pytest.mark.parametrize(
    ("key", "settings"),
    [("id", {}), (None, {}), (None, {"shuffle": False}), ("id", {"ratios": {"train": 2, "test": 1}})],
)
def test_version_is_the_same_as_from_files_read_one_by_one(project, monkeypatch, key, settings):
    source = folder_of(project, varied, key=key)
    given = {"source": source} if "ratios" in settings else {"splits": {"train": source}}
    together = project.build(version="1.0.0", **given, **settings)
    one_by_one(monkeypatch)
    apart = project.build(version="1.0.0", data_dir=project.folder / "apart", **given, **settings)
    assert files_of(together) == files_of(apart)


def _scaled(columns):
    return {"id": columns["id"], "z": transform.scale_to_z_score(columns["id"])}


@pytest.mark.parametrize(
    "settings",
    [
        lambda source: {"splits": {"train": replace(source, steps=[steps.Where("id % 2 = 0")])}},
        lambda source: {
            "splits": {"train": sources.Concat([source], steps=[steps.Select("id", "-id AS m")])}
        },
        lambda source: {
            "splits": {"train": sources.Query("FROM t WHERE id > 99", tables={"t": source}, key="id")}
        },
        lambda source: {"splits": {"train": source}, "transform": _scaled},
        lambda source: {"source": source, "ratios": {"a": 1, "b": 1}, "split_by": Stratified("day")},
    ],
    ids=["step", "outer step", "query", "transform", "rule"],
)
def test_whatever_reads_the_rows_again_gets_the_same(project, monkeypatch, settings):
    given = settings(folder_of(project, varied, key="id"))
    together = project.build(version="1.0.0", **given)
    one_by_one(monkeypatch)
    assert files_of(together) == files_of(project.build(version="1.0.0", data_dir=project.folder, **given))


def test_preview_reads_them_too(project):
    table = preview(project.spec(folder_of(project, lambda part: {"x": [part]}))).table
    assert len(set(table["x"].to_pylist())) == len(table) > 1


def test_damage_to_the_rows_that_they_share_is_noticed_and_mended(project):
    prepare, *later = stages_of(project.spec(folder_of(project, varied, key="id")))
    build = prepare(None)
    spool._shared_rows.cache_clear()
    for name in build.area.spool.files():
        flip_a_byte(build.area.spool / name)
    with pytest.raises(StagingError, match="is gone or damaged"):
        through(later, build)
    assert len(head(through([prepare, *later]))) == sum(len(varied(part)["id"]) for part in range(FILES))


def test_small_file_that_unfolds_is_scanned_a_batch_at_a_time(project, monkeypatch):
    source = folder_of(project, lambda part: {"x": ["x" * 100_000] * 600 if part == 5 else [f"{part}"]})
    held, profile = [], tiny_units.profile_batch
    monkeypatch.setattr(
        tiny_units, "profile_batch", lambda *a: held.append(pa.total_allocated_bytes()) or profile(*a)
    )
    before, build = pa.total_allocated_bytes(), stages_of(project.spec(source))[0](None)
    assert len(held) > 5
    assert max(held) - before < 40e6
    assert sum(unit.num_rows for unit in load_prepared(build).sources[0].units) == 600 + FILES - 1


def test_slices_of_one_batch_are_joined_by_the_bytes_that_each_adds():
    ids = pa.array(range(400))

    def lengths(text_of):
        batches = (pa.record_batch({"id": ids[at : at + 4], "text": text_of(at)}) for at in range(0, 400, 4))
        assigned = ((Rows(batch, np.arange(4), batch["id"]), np.zeros(4, np.intp)) for batch in batches)
        return [len(rows) for _, rows in by_split.by_split(assigned, 1)]

    shared = pa.array(["x" * 5000] * 400)
    assert lengths(lambda at: shared[at : at + 4]) == [400]
    assert max(lengths(lambda at: pa.array(["x" * 250_000] * 4))) <= 20


def test_small_file_with_very_many_rows_is_divided_as_if_it_were_alone(project, monkeypatch):
    source = folder_of(project, lambda part: {"x": [part] * (300_000 if part == 5 else 1)})
    together = project.ordered(source, version="1.0.0")
    one_by_one(monkeypatch)
    assert files_of(together) == files_of(project.ordered(source, version="1.0.0", data_dir=project.folder))


def test_bad_records_keep_their_own_files_and_rows(project):
    source = folder_of(
        project, lambda p: {"id": [2 * p, None if p == 7 else 2 * p + 1], "x": [1, p]}, key="id"
    )
    import tensorflow_datasets as tfds

    features = {"x": tfds.features.ClassLabel(num_classes=FILES - 1)}
    dataset = project.build(source, features=features, max_bad_records=2)
    places = [json.loads(line)["place"] for line in files_of(dataset)["bad_records.jsonl"].splitlines()]
    assert places == ["day=0/69.parquet, row 2", "day=1/07.parquet, row 2"]
    assert len(head(dataset)) == 2 * FILES - 2


def test_error_names_the_file_that_shows_the_value(project):
    def table(part):
        return {
            "x": pa.array([-1], pa.int64()) if part == 1 else pa.array([2**63 * (part == 41)], pa.uint64())
        }

    assert "41.parquet" in project.refusal(folder_of(project, table))


def test_note_on_a_pandas_index_names_the_first_file_once(project):
    import pandas as pd

    source = folder_of(project, lambda part: pd.DataFrame({"x": [part]}).rename_axis("row"))
    [note] = [note for note in project.build(source).notes if "pandas index" in note]
    assert "day=0/00.parquet" in note


def test_each_object_is_requested_once(project, bucket_site):
    for part in range(FILES):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({"id": [part]}), sink)
        (bucket_site.root / f"{part:02}.parquet").write([sink.getvalue().to_pybytes()])
    bucket_site.front.reset()
    assert len(head(project.build(sources.Parquet(bucket_site.root.url, key="id")))) == FILES
    assert sum(request.mentions("33.parquet") for request in bucket_site.front.requests) == 1


def test_one_listing_tells_which_of_many_objects_are_gone(site):
    files = [site.root / f"{part % 2}/{part}" for part in range(20)]
    for file in files[1:]:
        file.write([b"x"])
    assert stat_all(files) == [Location.stat(file) for file in files]


def test_dictionaries_that_hold_a_null_are_not_joined(project):
    for part in range(FILES):
        table = pa.table({"x": pa.array([f"a{part}", None]).dictionary_encode("encode")})
        with pa.ipc.new_file(project.file(f"t/{part:02}.arrow", b""), table.schema) as file:
            file.write(table)
    assert project.column(sources.Arrow(project.folder / "in/t"))[1][-2:] == [f"a{FILES - 1}", None]
