import json
from decimal import Decimal

import pyarrow as pa
import pytest
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import files_of, load

pytestmark = pytest.mark.engine("in_process")

LABEL = {"x": "label"}


def ids(dataset, split="train"):
    return [row["x"] for row in load(dataset, split)]


def class_names(dataset):
    return tfds.builder_from_directory(dataset.path).info.features["x"].names


def csv_files(project, *columns):
    for index, cells in enumerate(columns):
        project.file(f"{index}.csv", "".join(f"{n};{cell}\n" for n, cell in [("n", "x"), *enumerate(cells)]))
    return sources.CSV(project.folder / "in", delimiter=";")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([["0", "1", "2"], ["0.0", "2.0"]], [0, 1, 2, 0, 2]),
        ([["0,000", "2,000", "10,000"]], [0, 2, 10]),
        ([["1.000000e+00", "1.0e+01", "NA", ""]], [1, 10, -1, -1]),
        ([["True", "False"], ["TRUE", "false", ""]], [1, 0, 1, 0, -1]),
        ([["-1", "1"], ["-1.0", "1.0"]], [0, 1, 0, 1]),
    ],
)
def test_one_value_is_one_class_however_it_is_spelled(project, files, expected):
    assert ids(project.ordered(csv_files(project, *files), features=LABEL)) == expected


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0.0, 1.0, 2.0, 10.0, float("nan")]),
        pa.array([0, 1, 2, 10, None], pa.float32()),
        pa.array([*map(Decimal, ["0.00", "1.00", "2.00", "10.00"]), None]),
    ],
    ids=str,
)
def test_whole_numbers_are_their_own_ids_however_they_are_typed(project, values):
    dataset = project.ordered(project.parquet({"x": values}), features=LABEL)
    assert ids(dataset) == [0, 1, 2, 10, -1]
    assert "class" not in "".join(dataset.notes)


def test_whole_numbers_in_lists_and_structs_are_their_own_ids(project):
    source = project.jsonl('{"x": {"tags": [10.0, 2]}}\n{"x": {"tags": [1]}}\n')
    assert ids(project.ordered(source, features=LABEL)) == [{"tags": [10, 2]}, {"tags": [1]}]


@pytest.mark.parametrize(
    ("train", "test"),
    [([0, 1, 1], [-1, -1]), ([0.0, 1.0, 1.0], [-1.0, None]), (["a", "b", "b"], ["-1", "-1"])],
)
def test_split_of_nothing_but_minus_one_is_unlabelled(project, train, test):
    splits = {"train": project.parquet({"x": train}, "a.parquet"), "test": project.parquet({"x": test})}
    dataset = project.ordered(splits=splits, features=LABEL)
    assert (ids(dataset), ids(dataset, "test"), len(class_names(dataset))) == ([0, 1, 1], [-1, -1], 2)


def test_fill_of_minus_one_leaves_the_ids_alone(project):
    source = project.parquet({"x": [0.0, None, 2.0]})
    assert ids(project.ordered(source, features=LABEL, fill={"x": -1})) == [0, -1, 2]


def test_minus_one_beside_one_alone_is_a_class(project):
    splits = {"train": project.parquet({"x": [1]}, "a.parquet"), "test": project.parquet({"x": [-1]})}
    dataset = project.build(splits=splits, features=LABEL)
    assert (ids(dataset), ids(dataset, "test")) == ([1], [0])


def test_numbers_under_declared_number_names_are_ids_with_a_note(project):
    stars = tfds.features.ClassLabel(names=["1", "2", "3"])
    dataset = project.ordered(project.parquet({"x": [1, 2]}), features={"x": stars})
    assert ids(dataset) == [1, 2]
    assert "taken for class ids" in dataset.notes[0]


def test_fitted_transform_reads_numbers_as_the_classes_that_it_was_fitted_on(project):
    fitted = project.ordered(
        project.parquet({"x": [-1, 1, 5]}), features=LABEL, transform=dict, accept=["minus_one_class"]
    )
    later = project.ordered(project.parquet({"x": [1.0, -1.0, 5.0]}), transform_from=fitted.path)
    assert ids(later) == [1, 0, 2]


@pytest.mark.parametrize(
    "row",
    [
        {"a/b": "cat", "a.b": "red"},
        {"pet": {"kind": "cat"}, "pet-kind": "red"},
        {"pet": [{"kind": "cat"}], "pet-kind": 3},
    ],
    ids=str,
)
def test_labels_that_would_share_a_file_are_refused(project, row):
    source = project.jsonl(json.dumps(row))
    message = project.refusal(source, InvalidSpecError, features=dict.fromkeys(row, "label"))
    assert "in one file" in message
    assert f'"{list(row)[1]}"' in message


def test_labels_with_the_same_classes_may_share_a_file(project):
    dataset = project.build(project.csv("a/b,a.b\ncat,cat\n"), features={"a/b": "label", "a.b": "label"})
    assert load(dataset) == [{"a/b": 0, "a.b": 0}]


def test_label_with_a_name_too_long_for_a_file_is_refused(project):
    source = project.parquet({"x" * 300: ["cat"]})
    assert "too long" in project.refusal(source, InvalidSpecError, features={"x" * 300: "label"})


@pytest.mark.parametrize("values", [[1, 0, 10], [1.0, 0.0, 10.0], ["1", "0", "10"]])
def test_digits_in_a_column_of_text_are_their_own_ids_too(project, values):
    dataset = project.ordered(project.parquet({"x": values}), features=LABEL)
    assert (ids(dataset), dataset.notes) == ([1, 0, 10], [])


@pytest.mark.parametrize(
    ("values", "doubt"), [([-1, 0, 1], "minus_one_class"), (["Cat", "cat", "dog"], "similar_classes")]
)
def test_classes_that_look_like_a_mistake_are_a_doubt(project, values, doubt):
    source = project.parquet({"x": values})
    assert f"--accept {doubt}" in project.refusal(source, features=LABEL)
    dataset = project.ordered(source, features=LABEL, accept=[doubt])
    assert ids(dataset) == [0, 1, 2]
    assert json.loads(files_of(dataset)["manifest.json"])["settings"]["accept"] == [doubt]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3.1", "3.10", "3.9"], [0, 1, 2]),
        (["true", "false", "None"], [2, 1, 0]),
        (["cat", "NULL", "\\N", "NA", "dog"], [0, -1, -1, -1, 1]),
        (["EU", "NA", "SA"], [0, 1, 2]),
    ],
)
def test_word_is_no_label_only_if_no_class_could_be_called_so(project, cells, expected):
    assert ids(project.ordered(csv_files(project, cells), features=LABEL)) == expected


def test_sources_that_share_no_class_are_a_doubt(project):
    train, test = project.csv("x\ncat\ndog\n", "a.csv"), project.csv("x\ncats\ndogs\n", "b.csv")
    assert "disjoint_classes" in project.refusal(splits={"train": train, "test": test}, features=LABEL)
    assert "disjoint_classes" in project.refusal(sources.Concat([train, test]), features=LABEL)
    one_each = [project.csv(f"x\n{name}\n", f"{name}.csv") for name in ("cat", "dog")]
    assert ids(project.ordered(sources.Concat(one_each), features=LABEL)) == [0, 1]
