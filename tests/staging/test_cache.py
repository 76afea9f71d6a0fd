import os
import re

import pyarrow.compute as pc
import pytest

from airflow_tfrecord import sources
from tests.support.building import files_of
from tests.support.stages import everything_in, flip_a_byte

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def cached(project, caplog):
    """Build with the cache, check that a cold build is the same, and return how many units were kept."""
    caplog.set_level("INFO", "airflow_tfrecord")

    def build(train, cache_dir=project.folder / "cache", **settings):
        caplog.clear()
        warm = project.build(train, cache_dir=cache_dir, **settings)
        kept = sum(map(int, re.findall(r"Encoding \w+: kept (\d+)", caplog.text)))
        cold = project.build(train, version=warm.version, data_dir=project.folder / "cold", **settings)
        assert files_of(warm) == files_of(cold)
        return kept

    return build


def days(project, kind, end, **options):
    for day in range(1, 7):
        name, numbers = f"{day:02}.{kind}", range(day * 100, day * 100 + 20)
        if not (project.folder / "in" / name).exists():
            project.parquet({"n": numbers}, name) if kind == "parquet" else project.csv(
                "n\n" + "\n".join(map(str, numbers)), name
            )
    window = sources.Window(f"{project.folder}/in/{{date:%d}}.{kind}", end=f"2026-01-0{end}", days=4)
    return {"parquet": sources.Parquet, "csv": sources.CSV}[kind](window, **options)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("key", ["n", None])
def test_moving_window_encodes_only_its_new_day(project, cached, kind, key):
    assert [cached(days(project, kind, end, key=key), num_shards=3) for end in (4, 5, 6)] == [0, 3, 3]


def test_input_order_is_right_when_the_window_moves(project, cached):
    assert [cached(days(project, "parquet", end), shuffle=False) for end in (4, 5, 5)] == [0, 0, 4]


def test_content_decides_and_not_the_files_times(project, cached):
    source = days(project, "parquet", 4)
    cached(source)
    first, second = project.folder / "in/01.parquet", project.folder / "in/02.parquet"
    first.write_bytes(first.read_bytes())
    before = second.stat()
    project.parquet({"n": range(201, 221)}, "02.parquet")
    os.utime(second, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached(source) == 3


def test_other_schema_settings_or_code_is_a_miss(project, cached):
    def plus(amount):
        return days(
            project,
            "parquet",
            4,
            map_batches=lambda batch: batch.set_column(0, "n", pc.add(batch["n"], amount)),
        )

    source = days(project, "parquet", 4)
    cached(source)
    assert cached(source, features={"n": "float32"}) == 0
    assert cached(days(project, "parquet", 4, key="n")) == 0
    assert cached(None, source=source, ratios={"train": 1, "test": 1}) == 0
    assert [cached(plus(amount)) for amount in (1, 2, 2)] == [0, 0, 4]


def test_equal_files_are_not_taken_for_one(project, cached):
    for name in "ab":
        project.csv("n\n1\n", f"t/{name}.csv")
    assert [cached(sources.CSV(project.folder / "in/t")) for _ in range(2)] == [0, 2]


def test_damaged_entry_on_any_store_is_made_again(site, project, cached):
    source = days(project, "csv", 4)
    cached(source, site.root.url)
    for name in (name for name in everything_in(site.root) if name.endswith(".run")):
        flip_a_byte(site.root / name)
    assert [cached(source, site.root.url) for _ in range(2)] == [0, 4]
