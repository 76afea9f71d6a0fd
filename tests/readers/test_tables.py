"""A version as an Arrow table, and SQL over it."""

import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import RecordReader, load_tf_dataset, read_table, sources
from airflow_tfrecord.catalog import tables
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.records.decoding import decode_examples
from airflow_tfrecord.storage.location import Location
from tests.support.builders import Pets

pytestmark = pytest.mark.engine("in_process")

ROWS = [
    {
        "n": 1,
        "x": 0.5,
        "kind": "cat",
        "at": datetime(2026, 1, 2, 3),
        "tags": ["a"],
        "m": {"k": [[1], []]},
        "ok": True,
    },
    {"n": None, "x": None, "kind": None, "at": None, "tags": [], "m": {"k": []}, "ok": None},
]


def query(version, sql, *flags):
    return CliRunner().invoke(main, ["query", getattr(version, "path", version), sql, *flags])


def answer(version, sql):
    done = query(version, sql, "--json")
    assert done.exit_code == 0, done.output
    return list(map(json.loads, done.stdout.splitlines()))


@pytest.fixture
def halves(project):
    splits = {
        name: project.csv(f"n,t\n{n},x\n{n + 1},y\n", f"{name}.csv")
        for name, n in (("train", 1), ("test", 7))
    }
    return project.ordered(splits=splits, index=True)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record", "parquet"])
def test_values_come_back_as_they_were_meant(project, site, file_format):
    source = project.parquet(pa.Table.from_pylist(ROWS))
    built = project.upload(
        site.root, source, features={"kind": "label"}, shuffle=False, file_format=file_format
    )
    assert read_table(built.path).to_pylist() == ROWS
    assert read_table(built.path, columns=["kind"], where="n = 1").to_pylist() == [{"kind": "cat"}]
    assert answer(built, "SELECT count(*) AS rows, count(x) AS xs FROM train") == [{"rows": 2, "xs": 1}]


def test_tensors_have_their_shapes_and_types(project):
    import tensorflow_datasets as tfds

    features = {
        e: tfds.features.Tensor(shape=(2, 2), dtype=np.uint8, encoding=e) for e in ("none", "bytes", "zlib")
    }
    row = {name: [[1, 2], [3, 4]] for name in features}
    given = {name: np.array(value, np.uint8) for name, value in row.items()}
    table = read_table(project.build(sources.Generator(lambda: [(1, given)]), features=features).path)
    assert (table.to_pylist(), set(table.schema.types)) == ([row], {pa.list_(pa.list_(pa.uint8(), 2), 2)})


def test_a_version_of_tfds_is_read_without_tensorflow(project):
    builder = Pets(data_dir=project.data_dir)
    builder.download_and_prepare()
    program = (
        "import sys; from airflow_tfrecord import read_table;"
        "print(len(read_table(sys.argv[1], split='all', where=\"label = 'cat'\")), "
        "[name for name in sys.modules if name.startswith('tensorflow')])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, builder.data_dir], text=True) == "9 []\n"


def test_every_reader_takes_several_splits_and_no_list(halves):
    readers = [
        lambda split: read_table(halves.path, split=split),
        lambda split: RecordReader(halves.path, split=split),
        lambda split: list(load_tf_dataset(halves.path, split=split)),
    ]
    for read in readers:
        assert [len(read(split)) for split in ("test", "train+test", "all")] == [2, 4, 4]
        with pytest.raises(InvalidSpecError, match=r"train\+test"):
            read(["train", "test"])
    assert read_table(halves.path, split="train+test")["n"].to_pylist() == [1, 2, 7, 8]


def test_each_split_is_a_table_and_only_the_needed_columns_are_decoded(halves, monkeypatch):
    decoded, decode = set(), tables.decode_columns
    monkeypatch.setattr(
        tables, "decode_columns", lambda own, *rest: decoded.update(own.fields) or decode(own, *rest)
    )
    assert answer(halves, "SELECT split, sum(n) AS n FROM examples GROUP BY 1 ORDER BY 1") == [
        {"split": "test", "n": 15},
        {"split": "train", "n": 3},
    ]
    assert decoded == {"n"}
    assert answer(halves, "SELECT count(*) AS n FROM train a, train b JOIN test USING (t)") == [{"n": 4}]
    assert query(halves, "SELECT t FROM test ORDER BY t").stdout.split()[-2:] == ["x", "y"]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("FROM val", "The tables are examples, test, train"),
        ("FROM 'a.csv'", "fails"),
        ("DROP TABLE train", "one SELECT"),
    ],
)
def test_wrong_sql_is_a_message(halves, sql, cause):
    done = query(halves, sql)
    assert (done.exit_code, cause in done.stderr) == (1, True), done.output


def test_damage_is_an_error_and_no_smaller_result(halves):
    shard = Location(halves.path) / "shop-train.tfrecord-00000-of-00001"
    shard.write([shard.read()[: len(shard.read()) // 2]])
    with pytest.raises(CorruptDatasetError, match="has 1 records, not 2"):
        read_table(halves.path)
    assert "has 1 records" in query(halves, "SELECT count(*) FROM train").stderr


VALUES = {
    "int64": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "bytes": st.binary(max_size=200),
}


@given(st.lists(st.fixed_dictionaries({}, optional={k: st.lists(v, max_size=40) for k, v in VALUES.items()})))
def test_the_decoder_agrees_with_protobuf(rows):
    from tensorflow.core.example.example_pb2 import Example

    def serialized(row):
        feature = {kind: {f"{kind}_list": {"value": values}} for kind, values in row.items()}
        return Example(features={"feature": feature | {"other": {}}}).SerializeToString()

    columns = decode_examples(list(map(serialized, rows)), {kind: kind for kind in VALUES})
    for kind in VALUES:
        assert [own or [] for own in columns[kind].to_pylist()] == [row.get(kind, []) for row in rows]


def test_sql_that_would_see_only_part_of_the_table_is_refused_or_sees_all(halves):
    with pytest.raises(InvalidSpecError, match="no subquery"):
        read_table(halves.path, where="n = (SELECT max(n) FROM examples)")
    assert answer(halves, "FROM query('SELECT n FROM test')") == [{"n": 7}, {"n": 8}]
