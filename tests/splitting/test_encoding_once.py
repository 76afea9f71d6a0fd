"""One source is read and encoded once, however many splits it feeds."""

import hashlib

import pyarrow as pa
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.pipeline import scan_unit
from airflow_tfrecord.sources.parquet import reading
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.stages.prepare import prepare_dataset
from tests.support.building import content_of

pytestmark = pytest.mark.engine("in_process")

RATIOS = {f"s{n:02}": 1 for n in range(16)}


def table(ids):
    words = (
        pa.array([f"w{n % 120}" for n in ids]).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string()))
    )
    return {"id": ids, "text": [None if n % 7 == 0 else f"t{n % 3}" for n in ids], "words": words}


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("columns", [None, ["text"]])
def test_each_split_is_what_its_rows_alone_would_give(project, monkeypatch, is_cached, columns):
    monkeypatch.setattr(reading, "BATCH_ROWS", 300)
    for module in (reading, scan_unit):
        monkeypatch.setattr(module, "TINY_ROWS", 0)
    of_split = {name: [] for name in RATIOS}
    for n in range(2000):
        of_split[f"s{hashlib.md5(f'ratio:{n}'.encode()).digest()[0] >> 4:02}"].append(n)
    options = {"key": "id", "columns": columns}
    splits = {
        name: project.parquet(table(ids), f"{name}.parquet", **options) for name, ids in of_split.items()
    }
    expected = content_of(project.build(splits=splits))
    reads, read_file = [], sources.Parquet.read_file
    monkeypatch.setattr(sources.Parquet, "read_file", lambda *given: reads.append(given) or read_file(*given))
    cache_dir = project.folder / "cache" if is_cached else None
    dataset = project.build(
        source=project.parquet(table(range(2000)), **options), ratios=RATIOS, cache_dir=cache_dir
    )
    assert (content_of(dataset), len(reads)) == (expected, 1)


def test_any_split_may_come_first_and_mends_only_its_own_damage(project):
    spec = project.spec(source=project.parquet({"id": range(100)}), ratios={"a": 1, "b": 1})
    with Engine() as engine:
        build = prepare_dataset(spec, engine)
        first = encode_split(build, "b", engine)
        [run_a], [run_b] = (project.data_dir.rglob(f"{split}/runs/*.run") for split in "ab")
        data, written = run_a.read_bytes(), run_b.stat().st_mtime_ns
        run_a.write_bytes(data[:-1])
        assert first.num_examples + encode_split(build, "a", engine).num_examples == 100
    assert (run_a.read_bytes(), run_b.stat().st_mtime_ns) == (data, written)
