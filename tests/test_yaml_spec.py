import datetime as dt

import pytest
import yaml
from click.testing import CliRunner

from airflow_tfrecord import build, load_spec
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import load

START = "name: shop\nversion: 1.0.0\n"
SPLITS = "splits: {train: {kind: csv, path: a.csv}}\n"


def test_cli_builds_a_spec_whose_paths_start_from_its_file(project):
    project.csv("id;zip\n1;5\n", "raw/2026-01-02.csv")
    path = project.file(
        "shop.yaml",
        START + "data_dir: out\nfeatures: {zip: text}\nsplits:\n  train:\n    kind: CSV\n    key: id\n"
        "    path: {path: 'raw/{date}.csv', end: 2026-01-02, days: 1}\n",
    )
    result = CliRunner().invoke(
        main, ["build", "--spec", str(path), "--version", "2.0.0"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.stderr
    assert load(path.parent / "out/shop/2.0.0") == [{"id": 1, "zip": b"5"}]
    assert "give only" in CliRunner().invoke(main, ["build", "--spec", str(path), "--key", "x"]).stderr


def test_functions_and_own_sources_are_named_by_module(project):
    text = "splits: {a: {kind: generator, function: 'os:walk'}, "
    text += "b: {kind: 'tests.support.own_source:Counting', stop: 3}}"
    spec = load_spec(project.file("s.yaml", START + text))
    assert (spec.splits["a"].function.__name__, spec.splits["b"].stop) == ("walk", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: shop\nversion: 1.0\n" + SPLITS, "version: Expected `str`, got `float`. Put it in quotes"),
        ("name: shop\n" + SPLITS, '"version" is missing'),
        (START + SPLITS + "num_shard: 2", 'no field "num_shard". Did you mean "num_shards"'),
        (START + SPLITS + "shuffle: maybe", "shuffle: Expected `bool`"),
        (START + SPLITS + SPLITS, '"splits" is given twice'),
        (
            START + "splits: {train: {kind: csv, path: a, quoted: 3}}",
            "splits: train: quoted: Expected `bool`",
        ),
        (
            START + "splits: {train: {kind: parket, path: a}}",
            'splits: train: kind: There is no source "parket"',
        ),
        (START + "splits: {train: {path: a}}", 'splits: train: The field "kind" is missing'),
        (
            START + "splits: {train: {kind: generator, function: 'no:such'}}",
            'function: "no:such" cannot be imported',
        ),
        (START + SPLITS + "features: {x: integer}", '"x" has the unknown type'),
        ("name: [", "cannot be read as YAML"),
        ("", "Expected `object`"),
    ],
)
def test_mistake_names_the_file_and_the_field(project, text, message):
    with pytest.raises(InvalidSpecError) as raised:
        load_spec(project.file("bad.yaml", text))
    assert "bad.yaml" in str(raised.value)
    assert message in str(raised.value)


def test_steps_and_a_split_rule(project):
    project.file("a.csv", "id,day,fare\n1,2026-01-01,4\n2,2026-03-01,0\n")
    project.file("b.csv", "id,day,fare\n3,2026-03-02,6\n")
    text = """
data_dir: out
source:
  kind: csv
  path: [a.csv, b.csv]
  key: [id, day]
  steps:
    - {kind: where, condition: fare > $least, parameters: {least: 0}}
    - {kind: select, expressions: [fare * 2 AS twice]}
    - {kind: sample, fraction: 1}
    - {kind: map, function: "copy:copy"}
split_by: {kind: by_time, column: day, starts: {train: null, test: 2026-03-01}}
checks: {disjoint_splits: [id]}
"""
    dataset = build(load_spec(project.file("s.yaml", START + text)))
    assert (load(dataset), load(dataset, "test")) == ([{"twice": 8}], [{"twice": 12}])
    with pytest.raises(InvalidSpecError, match='steps: step 3: kind: There is no step "sampel"'):
        load_spec(project.file("s.yaml", START + text.replace("sample", "sampel")))


def test_paths_of_tables_start_from_the_file_and_fields_of_an_own_source_stay_as_written(project):
    splits = {
        "own": {"kind": "tests.support.own_source:Counting", "stop": 1, "table": "orders", "setup": "none"},
        "sql": {"kind": "sql", "query": "SELECT 1", "key": "id", "url": "sqlite:///shop.db"},
        "folder": {"kind": "iceberg", "table": "lake/rides", "as_of": dt.date(2026, 1, 1)},
        "named": {"kind": "iceberg", "table": "shop.rides", "snapshot_id": 7},
        "delta": {"kind": "delta", "path": "rides", "version": 3},
        "builder": {"kind": "builder", "builder": "a:B", "manual_dir": "manual"},
    }
    path = project.file("a.yaml", yaml.safe_dump({"name": "a", "version": "1.0.0", "splits": splits}))
    found, folder = load_spec(path).splits, path.parent
    assert (found["own"].table, found["own"].setup, found["named"].table) == ("orders", "none", "shop.rides")
    assert (found["sql"].url, found["folder"].table) == (
        f"sqlite:///{folder}/shop.db",
        f"{folder}/lake/rides",
    )
    assert (found["delta"].path, found["builder"].manual_dir) == (f"{folder}/rides", f"{folder}/manual")
