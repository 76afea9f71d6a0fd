"""Each tfds.features connector, against TFDS's own writer and reader."""

import io
import wave

import numpy as np
import pyarrow as pa
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import content_of, head, load
from tests.support.images import picture
from tests.support.own_connector import Celsius
from tests.support.reference import assert_same_as_tfds

pytestmark = pytest.mark.engine("in_process")

F = tfds.features
GRID = np.arange(12).reshape(4, 3)
PIXELS = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
BOXES = [F.BBox(0.0, 0.1, 0.5, 0.9), F.BBox(0.25, 0.25, 1.0, 1.0)]

# Each connector with two values, in the forms that a table can hold too.
PLAIN = {
    "dtype": (np.int32, [1, -2]),
    "uint8": (F.Scalar(np.uint8), [0, 255]),
    "uint64": (F.Scalar(np.uint64), [7, 2**63 - 1]),
    "half": (F.Scalar(np.float16), [0.1, 3.0]),
    "double": (F.Scalar(np.float64), [0.1, -3.0]),
    "flag": (F.Scalar(np.bool_), [True, False]),
    "optional": (F.Scalar(np.int64, optional=True), [None, 4]),
    "optional_tensor": (F.Tensor(shape=(2,), dtype=np.float32, optional=True), [None, [1.0, 2.0]]),
    "text": (F.Text(), ["héllo", ""]),
    "label": (F.ClassLabel(names=["no", "yes"]), ["yes", "no"]),
    "label_id": (F.ClassLabel(num_classes=3), [2, -1]),
    "matrix": (F.Tensor(shape=(4, 3), dtype=np.int64), [GRID.tolist(), (-GRID).tolist()]),
    "open_rows": (F.Tensor(shape=(None, 3), dtype=np.int32), [GRID.tolist(), GRID[:1].tolist()]),
    "words": (F.Tensor(shape=(None,), dtype=np.str_), [["a", "b"], []]),
    "raw": (F.Tensor(shape=(2,), dtype=np.float64, encoding="bytes"), [[0.1, 1e300], [0.0, -0.0]]),
    "raw_flags": (F.Tensor(shape=(None,), dtype=np.bool_, encoding="bytes"), [[True, False], [True]]),
    "zlib": (F.Tensor(shape=(None, 3), dtype=np.int16, encoding="zlib"), [GRID.tolist(), GRID[:2].tolist()]),
    "dynamic": (F.Tensor(shape=(None, None), dtype=np.int64, encoding="zlib"), [GRID.tolist(), [[1]]]),
    "sequence": (F.Sequence(np.int64), [[1, 2], []]),
    "fixed": (F.Sequence(F.Text(), length=2), [["a", "b"], ["", "c"]]),
    "labels": (F.Sequence(F.ClassLabel(names=["a", "b"])), [["b", "a"], []]),
    "ragged": (F.Sequence(F.Sequence(F.Sequence(np.int64))), [[[[1, 2], []], [], [[3]]], []]),
    "tensors": (F.Sequence(F.Tensor(shape=(3,), dtype=np.int64)), [GRID.tolist(), []]),
    "ragged_tensors": (
        F.Sequence(F.Sequence(F.Tensor(shape=(3,), dtype=np.int64))),
        [[GRID.tolist(), []], []],
    ),
    "nested": (F.FeaturesDict({"a": {"b": np.int64}, "c": F.Text()}), [{"a": {"b": 1}, "c": "x"}] * 2),
    "objects": (
        F.Sequence({"id": np.int64, "tags": F.Sequence(F.Text())}),
        [[{"id": 1, "tags": ["t", "u"]}], []],
    ),
    "transposed": (
        F.Sequence({"x": np.int64, "y": F.Text()}),
        [{"x": [1, 2], "y": ["a", "b"]}, {"x": [], "y": []}],
    ),
    "translation": (F.Translation(["de", "en"]), [{"de": "ja", "en": "yes"}, {"de": "nein", "en": "no"}]),
    "many_languages": (
        F.TranslationVariableLanguages(["de", "en"]),
        [{"de": ["ja", "doch"], "en": ["yes"]}] * 2,
    ),
    "image": (F.Image(), [picture("JPEG"), picture("PNG")]),
    "images": (F.Sequence(F.Image(shape=(6, 8, 3))), [[picture("JPEG"), picture("PNG")], []]),
    "audio": (F.Audio(sample_rate=8000), [[1, -2, 3], [4]]),
    "own": (Celsius(), [212.0, 32.0]),
}
# And the forms that only Python code can yield.
OBJECTS = {
    "array": (
        F.Tensor(shape=(None, 3), dtype=np.float32),
        [GRID.astype(np.float32), np.zeros((0, 3), np.float32)],
    ),
    "huge": (F.Tensor(shape=(), dtype=np.uint64, encoding="bytes"), [np.uint64(2**64 - 1), np.uint64(1)]),
    "pixels": (F.Image(shape=(3, 4, 3)), [PIXELS, Image.fromarray(PIXELS)]),
    "depth": (F.Image(shape=(3, 4, 1), dtype=np.float32), [np.ones((3, 4, 1), np.float32)] * 2),
    "box": (F.BBoxFeature(), BOXES),
    "detections": (
        F.Sequence({"box": F.BBoxFeature(), "label": F.ClassLabel(names=["cat", "dog"])}),
        [[{"box": box, "label": "dog"} for box in BOXES], []],
    ),
    "either_way": (F.Sequence({"x": np.int64}), [[{"x": 1}, {"x": 2}], {"x": [3]}]),
    "samples": (F.Audio(dtype=np.float32), [np.array([0.5, 0.25], np.float32), np.zeros(1, np.float32)]),
    "name_or_id": (F.ClassLabel(names=["no", "yes"]), ["yes", 0]),
}


def examples_of(cases):
    return [
        (key, {"key": key, **{name: values[key] for name, (_, values) in cases.items()}}) for key in (0, 1)
    ]


def features_of(cases):
    return F.FeaturesDict({"key": np.int64, **{name: connector for name, (connector, _) in cases.items()}})


def test_every_connector_encodes_a_generators_values_as_tfds_does(project):
    examples, features = examples_of(PLAIN | OBJECTS), features_of(PLAIN | OBJECTS)
    dataset = project.ordered(sources.Generator(lambda: examples), features=features)

    assert_same_as_tfds(dataset, examples, project.folder / "tfds", features=features, shuffle=False)
    first = load(dataset)[0]
    assert first["pixels"] == PIXELS.tolist()
    assert first["ragged"] == [[[1, 2], []], [], [[3]]]
    assert (first["huge"], first["own"], first["dynamic"]) == (2**64 - 1, 100.0, GRID.tolist())
    assert tfds.builder_from_directory(dataset.path).info.features["label"].names == ["no", "yes"]


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_every_connector_comes_through_a_published_version_unchanged(project, file_format):
    cases = PLAIN | OBJECTS | {"binary": (F.Tensor(shape=(), dtype=np.str_), [b"\xff", b"a"])}
    examples, features = examples_of(cases), features_of(cases)
    first = project.ordered(sources.Generator(lambda: examples), features=features, file_format=file_format)
    again = project.ordered(sources.Dataset(first.path), file_format=file_format)
    assert content_of(again) == content_of(first)


def test_every_connector_encodes_a_tables_columns_as_tfds_does(project):
    examples, features = examples_of(PLAIN), features_of(PLAIN)
    source = project.parquet(pa.Table.from_pylist([row for _, row in examples]), key="key")
    dataset = project.ordered(source, features=features)

    assert_same_as_tfds(dataset, examples, project.folder / "tfds", features=features, shuffle=False)
    shown = head(dataset)
    for name in ("label", "matrix", "zlib", "raw", "ragged", "ragged_tensors", "objects", "optional_tensor"):
        assert [row[name] for row in shown] == PLAIN[name][1]


def test_boxes_in_a_table_may_be_structs_or_lists(project):
    columns = {"a": [BOXES[1]._asdict()], "b": [list(BOXES[1])]}
    dataset = project.build(project.parquet(columns), features=dict.fromkeys("ab", F.BBoxFeature()))
    assert load(dataset) == [{"a": list(BOXES[1]), "b": list(BOXES[1])}]


def test_audio_may_be_a_file_or_its_bytes(project):
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.array([1, -2, 300], "<i2").tobytes())
    project.file("clips/a.wav", sound.getvalue())
    source = project.parquet({"path": ["clips/a.wav"], "data": [sound.getvalue()]})
    dataset = project.build(source, features={"path": F.Audio(), "data": F.Audio(file_format="wav")})
    assert load(dataset) == [{"path": [1, -2, 300], "data": [1, -2, 300]}]


def test_class_names_come_from_a_label_file(project):
    names = project.file("names.txt", "dog\ncat\n")
    dataset = project.ordered(project.csv("x\ncat\ndog\n"), features={"x": F.ClassLabel(names_file=names)})
    assert load(dataset) == [{"x": 1}, {"x": 0}]
    assert tfds.builder_from_directory(dataset.path).info.features["x"].names == ["dog", "cat"]


def test_optional_text_stays_optional_for_the_reader(project):
    dataset = project.ordered(project.parquet({"x": ["a", None]}), features={"x": F.Text(optional=True)})
    assert load(dataset) == [{"x": b"a"}, {"x": b""}]


@pytest.mark.parametrize(
    ("connector", "value", "problem"),
    [
        (F.Text(), None, "is missing"),
        (F.Scalar(np.int8), 128, "is not an int8"),
        (F.Scalar(np.int64), 1.5, "is not an int64"),
        (F.Scalar(np.float32), 1e300, "is not a float32"),
        (F.Scalar(np.bool_), 2, "is not a bool"),
        (F.ClassLabel(names=["a"]), "b", "is not one of its classes"),
        (F.ClassLabel(num_classes=2), 2, "is not one of its classes"),
        (F.Tensor(shape=(2, 2), dtype=np.int64), [[1, 2, 3], [4]], "is not int64[2, 2]"),
        (F.Tensor(shape=(2, None), dtype=np.int64), [[1, 2, 3], [4]], "is not int64[2, ?]"),
        (F.Sequence(np.int64, length=2), [1], "does not have 2 items"),
        (F.Sequence(np.int64), 5, "is not a list of int64"),
        (F.FeaturesDict({"a": np.int64}), {"a": 1, "b": 2}, 'has a field "b" that its feature lacks'),
        (F.Image(shape=(2, 2, 3)), picture("PNG"), "is 6 high and 8 wide"),
        (F.BBoxFeature(), [0.0, 0.0, 2.0, 1.0], "between 0 and 1"),
    ],
)
def test_value_that_does_not_fit_names_its_row_and_column(project, connector, value, problem):
    message = project.refusal(project.parquet({"x": [value]}), features={"x": connector})
    assert "table.parquet, row 1: " in message
    assert 'in column "x"' in message
    assert problem in message


@pytest.mark.parametrize(
    "connector",
    [
        F.ClassLabel(),
        F.ClassLabel(names=[" a"]),
        F.Sequence(F.Tensor(shape=(None,), dtype=np.int64)),
        F.Sequence(F.Sequence(np.int64, length=2)),
        F.Tensor(shape=(), dtype=np.float64, encoding="bytes", optional=True),
        object(),
    ],
)
def test_connector_that_tfds_could_not_read_back_is_refused(project, connector):
    assert '"x"' in project.refusal(project.csv("x\n1\n"), InvalidSpecError, features={"x": connector})
