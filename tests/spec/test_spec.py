import dataclasses
import subprocess
import sys
from contextlib import suppress

import pytest

from airflow_tfrecord import Checks, DatasetSpec, build, sources, steps
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.detection import FORMATS
from airflow_tfrecord.spec.export import ExportSpec

SOURCE = sources.CSV("never-read.csv")
VALID = {"name": "shop", "version": "1.0.0", "data_dir": "never-written", "splits": {"train": SOURCE}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "Shop1"}, 'Use "shop1"'),
        ({"name": "shop-data"}, 'Use "shop_data"'),
        ({"name": "2024 ShopData"}, 'Use "data_2024_shop_data"'),
        ({"version": "2024.01.05"}, '"2024.1.5"'),
        ({"version": "v2"}, '"2.0.0"'),
        ({"version": 1.0}, "must be a string"),
        ({"config": "../x"}, "config name"),
        ({"splits": {}}, "Give either splits"),
        ({"splits": {"all": SOURCE}}, '"all"'),
        ({"splits": {"a/b": SOURCE}}, "split name"),
        ({"splits": {"train": "a.csv"}}, "is not a source"),
        ({"source": SOURCE, "ratios": {"a": 1}}, "Give either splits"),
        ({"splits": {}, "source": SOURCE, "ratios": {"a": 0}}, "above 0"),
        ({"num_shards": 0}, "num_shards"),
        ({"num_shards": 1, "shard_size": 1}, "not both"),
        ({"overwrite": "false"}, "True or False"),
        ({"on_duplicate": "last"}, "on_duplicate"),
        ({"features": {"x": "int"}}, "int64, float32"),
        ({"filepath_template": "../{SHARD_INDEX}"}, "may hold only"),
        ({"filepath_template": "{SPLIT}.tfrecord"}, "one name"),
    ],
)
def test_wrong_setting_is_refused_when_the_spec_is_made(settings, message):
    with pytest.raises(InvalidSpecError, match=message):
        DatasetSpec(**VALID | settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"version": "{{ ds }}"}, "three numbers"),
        ({"data_dir": "ftp://host/x"}, "not a local path"),
        (
            {"data_dir": "s3://me:hunter2@bucket/x"},
            "^The URL of bucket holds a password. Use conn_id instead.$",
        ),
        ({"data_dir": "gs://bucket/x", "conn_id": "lake"}, "only in an Airflow task"),
    ],
)
def test_what_only_a_build_can_tell_is_refused_before_any_work(settings, message):
    with pytest.raises(InvalidSpecError, match=message):
        build(DatasetSpec(**VALID | settings))


def test_repr_is_the_same_at_every_parse():
    specs = [
        DatasetSpec(**VALID | {"splits": {"train": sources.Generator(lambda: [(0, {})])}}) for _ in range(2)
    ]
    assert repr(specs[0]) == repr(specs[1])


def test_repr_leaves_out_arguments_which_may_be_secrets():
    assert "hunter2" not in repr(
        DatasetSpec(**VALID | {"splits": {"a": sources.Generator(print, args=["hunter2"])}})
    )


def test_building_from_files_imports_neither_tensorflow_nor_airflow(project):
    project.csv("x,y\n1,a\n")
    script = (
        "import sys; from airflow_tfrecord import *\n"
        "build(DatasetSpec(name='a', version='1.0.0', data_dir='out', features={'y': 'label'},"
        " splits={'train': sources.CSV('in')}))\n"
        "print({'tensorflow', 'airflow', 'apache_beam'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=project.folder, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("{'apache_beam'}\n", "")


CHECKED = {
    DatasetSpec: VALID,
    ExportSpec: {"source": SOURCE, "output": "out"},
    Checks: {},
    sources.Window: {"path": "{date}.csv", "end": "2026-01-01", "days": 1},
    sources.Beam: {"transform": print},
    **{kind: {"function": print} for kind in (sources.Generator, sources.TFDataset)},
    **{kind: {"path": "a"} for kind in FORMATS.values()},
    sources.COCO: {"annotations": "a"},
    steps.Tokenize: {"column": "a", "tokenizer": "a"},
    steps.Pack: {"column": "a", "length": 1},
    steps.Resize: {"column": "a", "max_side": 1},
    sources.Iceberg: {"table": "a.b"},
    sources.SQL: {"query": "SELECT 1", "key": "a", "conn_id": "a"},
    sources.Builder: {"builder": "a:B"},
    sources.Concat: {"sources": [SOURCE]},
}


@pytest.mark.parametrize("kind", CHECKED, ids=lambda kind: kind.__name__)
def test_every_argument_refuses_a_value_of_the_wrong_type(kind):
    def is_taken(name, value):
        with suppress(InvalidSpecError):
            return kind(**CHECKED[kind] | {name: value})

    wrong = [object(), -2.5, b"a", {1: None}, [[1]]]
    taken = [(f.name, value) for f in dataclasses.fields(kind) for value in wrong if is_taken(f.name, value)]
    assert [pair for pair in taken if pair != ("args", [[1]])] == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sources.CSV("a", columns={"a": "b"}), "To rename columns, use steps.Select"),
        (lambda: sources.CSV("a", quoted="false"), "quoted must be True or False"),
        (lambda: sources.CSV("a", column_names={"a", "b"}), "column_names must be a list"),
        (lambda: DatasetSpec(**VALID, fill={"a": None}), "fill must be a dict from names to single values"),
    ],
)
def test_value_that_would_be_ignored_or_misread_is_refused(make, message):
    with pytest.raises(InvalidSpecError, match=message):
        make()
