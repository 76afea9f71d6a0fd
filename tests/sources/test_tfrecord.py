import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from airflow_tfrecord.errors import MissingInputError
from airflow_tfrecord.sources import files, tfrecord
from tests.support.building import head, types
from tests.support.stages import units_of

pytestmark = pytest.mark.engine("in_process")


def example(**features):
    message = tf.train.Example()
    for name, values in features.items():
        feature = message.features.feature[name]
        if values:
            getattr(
                feature, {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
            ).value.extend(values)
    return message.SerializeToString()


def write(project, records, name="data.tfrecord", compression=""):
    path = project.file(name, b"")
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.mark.parametrize(("compression", "name"), [("", "a.gz"), ("GZIP", "a.tfrecord"), ("ZLIB", "a")])
def test_features_are_inferred_whatever_the_compression_and_suffix(project, compression, name):
    records = [
        example(n=[1], f=[0.5], s=[b"a"], b=[b"\xff"], ns=[1]),
        example(n=[2], f=[], b=[b"b"], ns=[2, 3]),
    ]
    dataset = project.ordered(sources.TFRecord(write(project, records, name, compression)))
    assert types(dataset) == {
        "n": "int64",
        "f": "float32",
        "s": "optional text",
        "b": "bytes",
        "ns": "list of int64",
    }
    assert head(dataset)[1] == {"n": 2, "f": None, "s": None, "b": "b", "ns": [2, 3]}


def test_feature_is_a_list_if_any_file_has_two_values(project):
    write(project, [example(x=[1])], "t/a.tfrecord")
    write(project, [example(x=[2, 3])], "t/b.tfrecord")
    assert project.column(sources.TFRecord(project.folder / "in/t")) == ("list of int64", [[1], [2, 3]])


def test_declared_tensor_takes_flat_values(project):
    source = sources.TFRecord(write(project, [example(x=[1, 2, 3, 4])]))
    assert project.column(source, features={"x": tfds.features.Tensor(shape=(2, 2), dtype=np.int64)})[1] == [
        [[1, 2], [3, 4]]
    ]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_file_with_its_end_cut_off_is_named(project, compression):
    path = write(project, [example(x=[n]) for n in range(9)], compression=compression)
    path.write_bytes(path.read_bytes()[:-5])
    message = project.refusal(sources.TFRecord(path), max_bad_records=5)
    assert "data.tfrecord" in message
    assert "cut off" in message


def test_wrong_checksum_is_named(project):
    path = write(project, [example(x=[b"hello"])])
    path.write_bytes(path.read_bytes().replace(b"hello", b"jello"))
    assert "wrong checksum" in project.refusal(sources.TFRecord(path))


def test_missing_shards_are_named(project):
    path = write(project, [example(x=[1])], "t/part-00000-of-00004.tfrecords")
    for given in (path, path.parent):
        message = project.refusal(sources.TFRecord(given), MissingInputError)
        assert "part-00000-of-00004.tfrecords belongs to: 00001, 00002, 00003." in message
    assert project.rows(sources.TFRecord(path, allow_missing_shards=True)) == [{"x": 1}]


def test_payload_that_is_no_example_is_a_bad_record(project):
    assert "row 2: the record is not a tf.train.Example" in project.refusal(
        sources.TFRecord(write(project, [example(x=[1]), b"\xff\xff"]))
    )


def test_large_file_is_divided_between_records(project, monkeypatch):
    monkeypatch.setattr(files, "UNIT_BYTES", 1000)
    monkeypatch.setattr(tfrecord, "UNIT_BYTES", 1000)
    source = sources.TFRecord(write(project, [example(x=[n]) for n in range(200)]))
    assert len(units_of(source)) > 5
    assert project.column(source)[1] == list(range(200))
