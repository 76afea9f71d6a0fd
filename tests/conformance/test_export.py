"""Every kind of export, read back with its real reader."""

import gzip

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import load_tf_dataset, sources, write_tf_dataset
from airflow_tfrecord.beam import ExportTFRecord
from airflow_tfrecord.errors import BadInputError, InvalidSpecError, VersionExistsError
from airflow_tfrecord.records.example import encode_feature_lists
from tests.support.building import files_of
from tests.support.stages import use_budget

pytestmark = pytest.mark.engine("in_process")

RECORDS = [b"record %d" % n * (n % 5) for n in range(100)]


def example(**features):
    values = {name: tf.train.Feature(int64_list=tf.train.Int64List(value=v)) for name, v in features.items()}
    return tf.train.Example(features=tf.train.Features(feature=values))


def read(files, compression=""):
    return list(tf.data.TFRecordDataset(files, compression).as_numpy_iterator())


@pytest.fixture
def exported(project):
    def run(source, to="out", **settings):
        source = sources.Generator(lambda items=source: items) if isinstance(source, list) else source
        return project.export(source=source, output=project.folder / to, **settings)

    return run


def test_rows_become_examples_in_input_order_whatever_their_keys(project, exported):
    ids = [5, 3, 3, 9, 1]
    info = exported(project.parquet({"id": ids, "name": list("abcde")}, key="id"), num_shards=2)
    assert [path.rpartition("/")[2] for path in info.files] == [
        f"part-0000{n}-of-00002.tfrecords" for n in (0, 1)
    ]
    spec = {"id": tf.io.FixedLenFeature((), tf.int64), "name": tf.io.FixedLenFeature((), tf.string)}
    assert tf.io.parse_example(read(info.files), spec)["id"].numpy().tolist() == ids
    assert (info.shard_lengths, info.num_bytes) == ([2, 3], sum(map(len, read(info.files))))
    assert [row["name"] for row in load_tf_dataset(info.path).as_numpy_iterator()] == [
        b"a",
        b"b",
        b"c",
        b"d",
        b"e",
    ]


def test_protos_lists_of_them_and_bytes_are_written_as_they_are(exported):
    sequence = tf.train.SequenceExample(context=example(a=[1]).features)
    sequence.feature_lists.feature_list["steps"].feature.add().float_list.value.append(0.5)
    info = exported(
        [example(a=[1]), [example(a=[1], b=[2]), example(a=[3, 4])], ("key", sequence), b"\0raw\0", b""]
    )
    first, merged, third, *rest = read(info.files)
    assert tf.train.Example.FromString(first) == example(a=[1])
    assert tf.train.Example.FromString(merged) == example(a=[3, 4], b=[2])
    assert tf.train.SequenceExample.FromString(third) == sequence
    assert rest == [b"\0raw\0", b""]


def test_other_payloads_are_refused(exported):
    with pytest.raises(BadInputError, match='row 2: "text" is not a dict, an Example'):
        exported([b"fine", "text"])
    with pytest.raises(BadInputError, match="cannot be mixed"):
        exported([b"fine", {"x": 1}])


def test_chosen_columns_become_feature_lists(project, exported):
    table = {
        "user": [7, 8],
        "clicks": [[1, 2, 3], []],
        "words": [[["a", "b"], [], ["c"]], [["d"]]],
        "events": [[{"at": 0.5}], [{"at": 1.5}, {"at": 2.5}]],
        "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int64(), 2)),
    }
    info = exported(project.parquet(table), feature_lists=["clicks", "words", "events", "pair"])
    steps = {"clicks": tf.int64, "words": tf.string, "events/at": tf.float32, "pair": tf.int64}
    context, lists, _ = tf.io.parse_sequence_example(
        read(info.files),
        {"user": tf.io.FixedLenFeature((), tf.int64)},
        {k: tf.io.RaggedFeature(v) for k, v in steps.items()},
    )
    assert context["user"].numpy().tolist() == [7, 8]
    assert {name: values.to_list() for name, values in lists.items()} == {
        "clicks": [[[1], [2], [3]], []],
        "words": [[[b"a", b"b"], [], [b"c"]], [[b"d"]]],
        "events/at": [[[0.5]], [[1.5], [2.5]]],
        "pair": [[[1], [2]], [[3], [4]]],
    }
    with pytest.raises(InvalidSpecError, match='"user" is int64'):
        exported(project.parquet(table), "other", feature_lists=["user"])


@given(st.lists(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=40), max_size=4), min_size=1))
def test_feature_lists_are_what_protobuf_writes(rows):
    found = encode_feature_lists({"é": pa.array(rows, pa.large_list(pa.large_list(pa.int64())))})
    for row, data in zip(rows, found.to_pylist(), strict=True):
        steps = tf.train.FeatureList(feature=[example(x=step).features.feature["x"] for step in row])
        lists = tf.train.FeatureLists(feature_list={"é": steps})
        assert data == tf.train.SequenceExample(feature_lists=lists).SerializeToString()


def test_column_or_tf_dataset_may_hold_the_records(project, exported):
    assert (
        read(
            exported(
                project.parquet({"unfit": [[None, 1]] * 100, "data": RECORDS}), payload_column="data"
            ).files
        )
        == RECORDS
    )
    source = sources.TFDataset(lambda: tf.data.Dataset.from_tensor_slices(RECORDS))
    assert read(exported(source, "other").files) == RECORDS


@pytest.mark.parametrize(
    ("compression", "extension"),
    [("none", ""), ("GZIP", ".gz"), ("zlib", ".deflate"), ("bzip2", ".bz2"), ("zstd", ".zst")],
)
def test_each_compression_is_read_by_its_readers_and_repeatable(
    project, exported, monkeypatch, compression, extension
):
    source = project.parquet({"data": RECORDS})
    settings = {"payload_column": "data", "compression": compression, "num_shards": 2}
    info = exported(source, **settings)
    assert info.files[1].endswith(f"00001-of-00002.tfrecords{extension}")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        assert_that(pipeline | beam.io.ReadFromTFRecord(f"{info.path}/part-*"), equal_to(RECORDS))
    if extension in (".gz", ".deflate"):
        assert read(info.files, compression.upper()) == RECORDS
    assert list(load_tf_dataset(info.path).as_numpy_iterator()) == RECORDS
    assert read(exported(sources.TFRecord(info.path), "again").files) == RECORDS
    use_budget(monkeypatch, chunk_bytes=50)
    assert files_of(exported(source, "same", **settings)) == files_of(info)


def test_export_is_read_back_in_its_own_order(exported):
    info = exported(RECORDS, shard_name_template="-S", num_shards=12)
    assert read(exported(sources.TFRecord(info.path), "again").files) == RECORDS


def test_shuffle_keeps_equal_records_and_spreads_them(project, exported):
    found = read(
        exported(
            project.parquet({"data": [b"a"] * 50 + [b"b"] * 50}), payload_column="data", shuffle=True
        ).files
    )
    assert sorted(found) == [b"a"] * 50 + [b"b"] * 50
    assert 10 < found[:50].count(b"a") < 40


def test_sequence_examples_of_tfx_pass_through_but_make_no_dataset(project, exported, public_data):
    [file] = (public_data / "tfrecord_tfx/sequence_example").iterdir()
    source = sources.TFRecord(file, payload="sequence_example")
    assert read(exported(source, num_shards=3).files) == read(str(file), "GZIP")
    assert "use export" in project.refusal(source, InvalidSpecError)


def test_record_that_is_no_sequence_example_is_a_bad_record(exported):
    with pytest.raises(BadInputError, match=r"is not a tf\.train\.SequenceExample"):
        exported(sources.TFRecord(exported([b"\xff"]).path, payload="sequence_example"), "other")


def test_transform_keeps_equal_elements_and_orders_by_integer_keys(project):
    def run(elements, to, **settings):
        write = ExportTFRecord(output=project.folder / to, **settings)
        with beam.Pipeline(FnApiRunner(bundle_repeat=1)) as pipeline:
            pipeline | beam.Create(elements) | write
        return read(write.finalize().files)

    unkeyed = run(RECORDS, "a", num_shards=3)
    assert sorted(unkeyed) == sorted(RECORDS)
    assert run(RECORDS[::-1], "b") == unkeyed
    assert run(list(enumerate(RECORDS, 2**63 - 100))[::-1], "c") == RECORDS
    assert [tf.train.Example.FromString(data) for data in run([{"x": 1}] * 2, "d")] == [example(x=[1])] * 2


def test_tf_dataset_of_strings_goes_to_one_file_in_order(tmp_path):
    path, dataset = tmp_path / "one.tfrecord.gz", tf.data.Dataset.from_tensor_slices(RECORDS)
    for _ in range(2):
        assert write_tf_dataset(dataset, path, compression_type="GZIP") == 100
    assert read(str(path), "GZIP") == list(load_tf_dataset(path).as_numpy_iterator()) == RECORDS
    with pytest.raises(VersionExistsError):
        write_tf_dataset(dataset.take(0), path, compression_type="GZIP")
    assert write_tf_dataset(dataset.take(0), path, compression_type="GZIP", overwrite=True) == 0
    assert gzip.decompress(path.read_bytes()) == b""


@pytest.mark.parametrize("elements", [np.arange(3), [["a"], ["b"]], {"x": ["a"]}, (["a"], ["b"])])
def test_tf_dataset_of_anything_else_is_refused(tmp_path, elements):
    with pytest.raises(BadInputError, match="one scalar string"):
        write_tf_dataset(tf.data.Dataset.from_tensor_slices(elements), tmp_path / "one")
    assert list(tmp_path.iterdir()) == []
