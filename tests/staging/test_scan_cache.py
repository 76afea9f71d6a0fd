"""What prepare keeps in the cache: an unchanged file is not read again, and nothing stale is used."""

import json
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pyarrow import feather

from airflow_tfrecord import erase, sources, steps
from airflow_tfrecord.cli import main
from airflow_tfrecord.pipeline import scan_cache
from airflow_tfrecord.pipeline.scan_unit import UnitScanner
from airflow_tfrecord.sources import whole_files
from airflow_tfrecord.steps.tokenize import Tokenize
from airflow_tfrecord.storage.local import LocalStore
from tests.support.building import files_of, head
from tests.support.every_source import every_spec
from tests.support.images import picture
from tests.support.stages import flip_a_byte, units_of
from tests.support.tokenizer import TEXTS, sentencepiece_model, tokenizer_json

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def scanned(project, monkeypatch):
    """Build with the cache, check that a cold build is the same, and count the scans of each file."""
    counts, scan = Counter(), UnitScanner._scan

    def counting(self, reader, unit, *rest):
        counts[unit.name] += type(reader).__name__ != "_Groups"
        return scan(self, reader, unit, *rest)

    monkeypatch.setattr(UnitScanner, "_scan", counting)

    def build(train=None, cache_dir=project.folder / "cache", **settings):
        counts.clear()
        settings["schema_from"] = None
        build.last, found = project.build(train, cache_dir=cache_dir, **settings), dict(+counts)
        cold = project.build(
            train, version=build.last.version, **settings | {"data_dir": project.folder / "cold"}
        )
        assert files_of(build.last) == files_of(cold)
        return found

    return build


def days(project, first, last, own=()):
    for day in range(1, 6):
        if not (project.folder / f"in/{day}.jsonl").exists():
            rows = [{"n": day * 10 + n, "text": TEXTS[day + n]} for n in range(4)]
            project.jsonl("\n".join(map(json.dumps, rows)), f"{day}.jsonl")
    return sources.JSONLines(
        [project.folder / f"in/{day}.jsonl" for day in range(first, last + 1)], steps=own
    )


def test_a_moving_window_reads_and_tokenizes_only_its_new_day(project, scanned):
    tokenizer_json(file := project.file("tokenizer.json", b""))
    own = [Tokenize("text", tokenizer=file), steps.Pack("tokens", length=8, pad=0)]
    assert scanned(days(project, 1, 3, own)) == {"1.jsonl": 2, "2.jsonl": 2, "3.jsonl": 2}
    assert scanned(days(project, 2, 4, own)) == {"4.jsonl": 2}
    assert scanned(days(project, 2, 4, own)) == {}
    sentencepiece_model(other := project.file("other.model", b""))
    assert scanned(days(project, 2, 3, [replace(own[0], tokenizer=other), own[1]])).keys() == {
        "2.jsonl",
        "3.jsonl",
    }


def test_images_are_resized_once(project, scanned):
    project.file("pets/a/1.png", picture("PNG", size=(9, 9)))
    scans = [
        scanned(sources.ImageFolder(project.folder / "in/pets", steps=[steps.Resize("image", max_side=n)]))
        for n in (4, 4, 5)
    ]
    assert list(map(bool, scans)) == [True, False, True]


def test_new_images_in_the_first_class_leave_most_groups_as_they_were(project, scanned, monkeypatch):
    monkeypatch.setattr(whole_files, "UNIT_BYTES", 12 * (16 << 10))
    source = sources.ImageFolder(project.folder / "in/pets", steps=[steps.Resize("image", max_side=4)])
    for number in range(120):
        project.file(f"pets/{'ab'[number % 2]}/{number:03}.png", picture("PNG", size=(9, 9)))
    assert len(scanned(source)) >= 10
    project.file("pets/a/010-new.png", picture("PNG", size=(9, 9)))
    assert 1 <= len(scanned(source)) <= 3


def test_a_large_file_is_not_opened_again_until_it_changes(project, monkeypatch):
    monkeypatch.setattr("airflow_tfrecord.sources.files.UNIT_BYTES", 300)
    monkeypatch.setattr("airflow_tfrecord.sources.csv.reader._BLOCK_BYTES", 100)
    opened, read = set(), LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda s, url, *a: opened.add(url) or read(s, url, *a))

    def build(**texts):
        for name, text in texts.items():
            project.file(f"{name}.csv", "n,t\n" + "".join(f'{n},"{text}"\n' for n in range(100)))
        opened.clear()
        source = sources.CSV(project.folder / "in")
        built, names = project.build(source, cache_dir=project.folder / "cache"), set(opened)
        assert len(units_of(source)) > 2
        cold = project.build(source, version=built.version, data_dir=project.folder / "cold")
        assert files_of(built) == files_of(cold)
        return {os.path.basename(url) for url in names if url.endswith(".csv")}

    assert build(a="one") == {"a.csv"}
    assert build(b="two") == {"b.csv"}
    assert build(a="o\ne") == {"a.csv"}


def test_a_function_runs_every_time_unless_it_has_a_version(project, scanned):
    def adding(amount, **options):
        step = steps.Map(lambda batch: batch.append_column("m", pc.add(batch["n"], amount)), **options)
        return days(project, 1, 2, [step])

    both = {"1.jsonl": 1, "2.jsonl": 1}
    assert [scanned(adding(amount)) for amount in (1, 2)][1] == both
    scanned(adding(1, version=1))
    assert scanned(adding(1, version=1)) == {}
    assert scanned(adding(2, version=2)).keys() == both.keys()


def test_whatever_changes_the_rows_is_a_miss(project, scanned, monkeypatch):
    file = project.file("a.csv", "n,t\n01,x\n02,NA\n")
    project.file("b.csv", "n,t\n03,y\n")

    def source(least=0, **options):
        own = [steps.Where("n::INT > $least", parameters={"least": least}), steps.Map(lambda b: b, version=1)]
        return sources.CSV(project.folder / "in", steps=own, **options)

    scanned(source())
    assert scanned(source()) == {}
    assert scanned(source(least=1)) == {"a.csv": 1, "b.csv": 1}
    assert scanned(source(null_values=["x"]))
    assert scanned(source(columns=["n"]))
    assert scanned(source(), features={"n": "int64"})
    times = file.stat()
    file.write_text("n,t\n01,z\n02,NA\n")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert scanned(source()) == {"a.csv": 2}
    monkeypatch.setattr(scan_cache, "fingerprint", lambda *parts: scan_cache.content_hash("later", parts))
    assert scanned(source()) == {"a.csv": 2, "b.csv": 2}


def test_a_new_file_that_changes_a_type_changes_what_the_steps_make_of_the_old_ones(project, scanned):
    own = [steps.Select("x || '' AS shown"), steps.Map(lambda batch: batch, version=1)]
    for name, value in (("a.csv", "1"), ("b.csv", "2.5")):
        project.file(name, f"x\n{value}\n")
        scanned(sources.CSV(project.folder / "in", steps=own))
    assert sorted(row["shown"] for row in head(scanned.last)) == ["1.0", "2.5"]


def test_every_source_and_step_gives_the_same_from_the_cache(project, scanned):
    for name, settings in every_spec(project).items():
        project.build(
            name=name, cache_dir=project.folder / "cache", data_dir=project.folder / "first", **settings
        )
        scanned(name=name, **settings)


def test_a_damaged_or_missing_file_of_an_entry_is_made_again(project, site, scanned):
    cache = site.root / "cache"
    scanned(days(project, 1, 1), cache.url)
    for damage in (flip_a_byte, lambda file: file.delete()):
        entries = cache / "shop/.entries"
        for name in (name for name in entries.files() if name.endswith(".run")):
            damage(entries / name)
        assert [scanned(days(project, 1, 1), cache.url) for _ in range(2)] == [{"1.jsonl": 1}, {}]


def test_cleaning_and_erasing_know_the_entries(project, scanned):
    for day in (1, 2):
        scanned(days(project, day, day + 1))
    line = f"clean {project.data_dir}/shop --keep 1 --cache-dir {project.folder}/cache"
    assert CliRunner().invoke(main, line.split()).exit_code == 0
    assert scanned(days(project, 1, 3)) == {"1.jsonl": 1}
    erase(project.data_dir / "shop", column="n", values=[10], reason="asked")
    assert not files_of(str(project.folder / "cache/shop/.entries"))


@pytest.mark.parametrize(
    ("kind", "store"), [(sources.Parquet, pq.write_table), (sources.Arrow, feather.write_feather)]
)
def test_a_footer_is_not_read_again_until_its_file_changes(project, monkeypatch, kind, store):
    monkeypatch.setattr("airflow_tfrecord.sources.files.UNIT_BYTES", 300)
    opened, read, cache_dir = set(), LocalStore.read, project.folder / "cache"
    monkeypatch.setattr(LocalStore, "read", lambda s, url, *a: opened.add(Path(url)) or read(s, url, *a))

    def write(name, ids, names=("cat", "dog")):
        features = {"info": {"features": {"pet": {"_type": "ClassLabel", "names": names}}}}
        table = pa.table({"pet": ids, "n": ids}, metadata={"huggingface": json.dumps(features)})
        store(table, project.file(f"{name}.{kind.__name__.lower()}", b""))

    def build(**options):
        opened.clear()
        source = kind(project.folder / "in", **options)
        built = project.build(source, cache_dir=cache_dir, schema_from=None)
        names = {path.stem for path in opened if path.parent.name == "in"}
        cold = project.build(
            source, version=built.version, data_dir=project.folder / "cold", schema_from=None
        )
        assert files_of(built) == files_of(cold)
        return names

    write("a", [0, 1])
    assert build() == {"a"}
    write("b", [1])
    assert build() == {"b"}
    write("b", [1, 0, 0])
    assert build() == {"b"}
    assert build(columns=["n"]) == {"a", "b"}
    write("a", [0, 1], ("dog", "cat"))
    assert "different classes" in project.refusal(kind(project.folder / "in"), cache_dir=cache_dir)
