import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InputChangedError, StagingError, WorkerError
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.stages.finalize import finalize_split
from airflow_tfrecord.stages.plan import plan_shards
from airflow_tfrecord.stages.prepare import prepare_dataset
from airflow_tfrecord.stages.publish import publish_dataset
from airflow_tfrecord.stages.write import write_shards
from airflow_tfrecord.staging.prepared import load_prepared
from airflow_tfrecord.storage.store import CHUNK_BYTES
from tests.support.building import files_of, head
from tests.support.faults import interrupted
from tests.support.stages import everything_in, finalized, flip_a_byte

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def engine(project):
    with project.engine() as engine:
        yield engine


@pytest.fixture
def spec_in(project):
    for part in range(4):
        project.csv("id\n" + "".join(f"{part}{n}\n" for n in range(100, 150)), f"t/{part}.csv")
    source = sources.CSV(project.folder / "in/t", key="id")
    return lambda data_dir: project.spec(source, version="1.0.0", data_dir=str(data_dir), num_shards=4)


def test_retry_keeps_finished_units_and_shards(site, spec_in, project, caplog):
    caplog.set_level("INFO", "airflow_tfrecord")
    spec, clean = spec_in(site.root), files_of(project.run(spec_in(project.data_dir)))
    with interrupted(site.root, lambda index, method, url: index > 9 and url.endswith(".run")):
        project.run(spec)
    runs = {name: identity for name, identity in everything_in(site.root).items() if name.endswith(".run")}
    with interrupted(site.root, lambda index, method, url: url.endswith("00003-of-00004"), "dies during"):
        project.run(spec)
    assert 0 < len(runs) < 4
    assert runs.items() <= everything_in(site.root).items()
    assert f"Encoding train: kept {len(runs)} of 4 units" in caplog.text
    assert files_of(project.run(spec)) == clean
    assert "Writing train: kept 3 of 4 shards" in caplog.text


@pytest.mark.parametrize(
    ("damaged", "stage"),
    [
        (".arrows", "prepare"),
        ("prepared.json", "prepare"),
        (".run", "encode"),
        ("plan.json", "plan"),
        ("00001-of-00004", "write"),
    ],
)
def test_damaged_staged_file_names_its_stage_and_is_made_again(
    site, spec_in, project, engine, damaged, stage
):
    spec = spec_in(site.root)

    flipped = []

    def damage_once_there():
        for name in everything_in(site.root):
            if name.endswith(damaged) and not flipped:
                flipped.append(flip_a_byte(site.root / name))

    def run():
        result = prepare_dataset(spec, engine)
        for step in (
            lambda b: encode_split(b, "train", engine),
            plan_shards,
            lambda p: write_shards([p], engine)[0],
            finalize_split,
        ):
            damage_once_there()
            result = step(result)

    with pytest.raises(StagingError, match="gone or damaged") as raised:
        run()
    assert raised.value.stage == stage
    assert files_of(project.run(spec)) == files_of(project.run(spec_in(project.data_dir)))


def test_large_shard_changed_in_place_is_noticed_and_written_again(project, engine):
    source = project.parquet({"text": [f"{n:09}" * 1000 for n in range(1000)]})
    planned = plan_shards(encode_split(prepare_dataset(project.spec(source), engine), "train", engine))
    written = write_shards([planned], engine)[0]
    sound = finalize_split(written)
    [shard] = Path(planned.build.split("train").shards.url).iterdir()
    before = shard.stat()
    assert before.st_size > CHUNK_BYTES
    with shard.open("r+b") as file:
        file.seek(CHUNK_BYTES)
        file.write(b"damage")
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(StagingError, match="gone or damaged"):
        finalize_split(written)
    assert finalize_split(write_shards([planned], engine)[0]) == sound
    assert b"damage" not in shard.read_bytes()


def test_shard_damaged_after_finalize_is_never_published(site, spec_in):
    splits = finalized(spec_in(site.root))
    flip_a_byte(splits[0].build.split("train").shards / "shop-train.tfrecord-00002-of-00004")
    with pytest.raises(StagingError, match="00002-of-00004 is gone or damaged"):
        publish_dataset(splits)
    assert splits[0].build.version_dir.files() == {}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_input_that_changes_in_the_middle_is_an_error(site, project, engine, kind):
    def content(value):
        source = project.csv(f"x\n{value}\n") if kind == "csv" else project.parquet({"x": [value]})
        return source.path.read_bytes()

    file = site.root / f"in/t.{kind}"
    file.write([content(1)])
    prepared = prepare_dataset(
        project.spec({"csv": sources.CSV, "parquet": sources.Parquet}[kind](file.url)), engine
    )
    before = os.stat(file.url) if file.is_local else None
    file.write([content(2)])
    if before:
        os.utime(file.url, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputChangedError, match=f"in/t.{kind} was changed"):
        encode_split(prepared, "train", engine)


@pytest.mark.engine("beam")
def test_finished_calls_are_kept_by_a_retry_but_not_by_a_fresh_start(project):
    calls, broken = project.folder / "calls", project.file("broken", "")

    def examples(part):
        with calls.open("a") as file:
            file.write(part)
        if part == "c" and broken.exists():
            raise ConnectionError
        yield part, {"x": part}

    spec = project.spec(sources.Generator(examples, args=["a", "b", "c"]))
    with Engine(1) as engine:
        with pytest.raises(WorkerError):
            prepare_dataset(spec, engine, attempt="first")
        broken.unlink()
        retried = prepare_dataset(spec, engine, attempt="first")
        assert calls.read_text() == "abcc"
        assert prepare_dataset(spec, engine, attempt="cleared") == retried
        assert calls.read_text() == "abccabc"


@pytest.mark.parametrize(
    "source",
    [
        "sources.Generator(lambda: [helper.example(0)])",
        "sources.Beam(beam.Create([0]) | beam.Map(helper.example))",
    ],
)
def test_retry_after_a_fix_beside_the_dag_keeps_no_old_row(project, monkeypatch, source):
    imports = "import apache_beam as beam, helper\nfrom airflow_tfrecord import sources\n"
    project.file("fixed_dag.py", f"{imports}source = {source}\n")
    monkeypatch.syspath_prepend(project.folder / "in")

    def columns_with(name):
        project.file("helper.py", f"def example(n):\n    return n, {{{name!r}: n}}\n")
        for module in ("fixed_dag", "helper"):
            monkeypatch.delitem(sys.modules, module, raising=False)
        spec = project.spec(importlib.import_module("fixed_dag").source)
        with project.engine() as engine:
            return list(load_prepared(prepare_dataset(spec, engine, attempt="first")).layout.fields)

    assert [columns_with("mistake"), columns_with("fix")] == [["mistake"], ["fix"]]


def test_retry_maps_again_when_a_new_file_changes_a_type(project, engine):
    project.csv("v\n1.5\n", "t/a.csv")
    spec = project.spec(sources.CSV(project.folder / "in/t", map_batches=lambda batch: batch))
    prepare_dataset(spec, engine, attempt="first")
    project.csv("v\nsoon\n", "t/b.csv")
    assert prepare_dataset(spec, engine, attempt="first") == prepare_dataset(spec, engine, attempt="cleared")


def test_every_stage_may_run_twice_at_once(site, spec_in, project):
    def twice(stage):
        def run(_):
            with project.engine() as engine:
                return stage(engine)

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(run, range(2)))

    def agreed(stage):
        first, second = twice(stage)
        assert first == second
        return first

    prepared = agreed(lambda engine: prepare_dataset(spec_in(site.root), engine))
    encoded = agreed(lambda engine: encode_split(prepared, "train", engine))
    planned = agreed(lambda engine: plan_shards(encoded))
    written = agreed(lambda engine: write_shards([planned], engine)[0])
    split = agreed(lambda engine: finalize_split(written))
    published = twice(lambda engine: publish_dataset([split]))
    assert sorted(dataset.changed for dataset in published) == [False, True]
    assert files_of(published[0]) == files_of(project.run(spec_in(project.data_dir)))
    assert len(head(published[0])) == 200
