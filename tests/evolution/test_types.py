"""A column keeps the type that it had in the version before, or the build stops."""

import dataclasses
import io
import json
import re
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
import soundfile
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from airflow_tfrecord.errors import BadInputError, CorruptDatasetError, MissingInputError
from airflow_tfrecord.steps import Map, Resize, Select, Where
from tests.support.building import classes, files_of, head, load, types
from tests.support.images import picture
from tests.support.stages import stages_of

pytestmark = pytest.mark.engine("in_process")
F = tfds.features


def source_of(project, values):
    """Cells are those of a CSV file, a list those of JSON, and an array those of Parquet."""
    if isinstance(values, str):
        return project.csv("id,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(values.split("|"))))
    if isinstance(values, list):
        return project.jsonl("".join(json.dumps({"id": n, "x": x}) + "\n" for n, x in enumerate(values)))
    return project.parquet({"id": range(len(values)), "x": values})


def tensors(*rows):
    return pa.array(rows, pa.list_(pa.int64(), len(rows[0])))


@pytest.mark.parametrize(
    ("before", "today", "kind", "values"),
    [
        ("1.5", "1|2", "float32", [1, 2]),
        ("1|", "3|4", "float32", [3, 4]),
        ("1|", "2.5", "float32", [2.5]),
        ("true|", "false|true", "float32", [0, 1]),
        ("1e30", "1|2.5|", "float64", [1, 2.5, None]),
        ("1|2", "3.0|4.0", "int64", [3, 4]),
        ("1|2", pa.array([3.0]), "int64", [3]),
        ([1], ["2"], "int64", [2]),
        ("true", "0|1", "bool", [False, True]),
        ("A1", "1|1.50|true", "text", ["1", "1.50", "true"]),
        ("A1", "1|2|3|4|5|6|oops", "text", [*"123456", "oops"]),
        ("A1", "1,234".join('""'), "text", ["1,234"]),
        ("A1", "1|NA|", "optional text", ["1", "NA", None]),
        ("A1", pa.array([12]), "text", ["12"]),
        (["soon"], ["2026-01-02"], "text", ["2026-01-02"]),
        ("A1|", "B2", "optional text", ["B2"]),
        ("1.5", "|", "float32", [None, None]),
        ("1.5", "NA|NA", "float32", [None, None]),
        ("2026-01-02", "|", "optional timestamp", [None, None]),
        ("A1", pa.array([None], pa.float64()), "optional text", [None]),
        ([[1.5]], [[1, 2]], "list of float32", [[1, 2]]),
        ([[1]], [[], None], "list of int64", [[], []]),
        ([[1]], [None], "list of int64", [[]]),
        ([[1]], tensors([1, 2]), "list of int64", [[1, 2]]),
        (tensors([1, 2]), [[3, 4]], "int64[2]", [[3, 4]]),
        ([{"a": 1.5, "b": "x"}], [{"a": 1, "c": 2}], "{a: float32, c: int64}", [{"a": 1, "c": 2}]),
        ([{"a": 1.5}], [None], "{a: float32}", [{"a": None}]),
        ([[{"a": 1.5}]], [[{"a": 1}]], "list of {a: float32}", [[{"a": 1}]]),
        ([[{"a": 1}]], [[]], "list of {a: int64}", [[]]),
        # A column that has never had a value has no type to keep.
        ("|", "2.5", "float32", [2.5]),
        ([[]], [[1]], "list of int64", [[1]]),
    ],
)
def test_values_that_fit_keep_the_type(project, before, today, kind, values):
    project.build(source_of(project, before))
    dataset = project.ordered(source := source_of(project, today))
    assert (types(dataset)["x"], [row["x"] for row in head(dataset)]) == (kind, values)
    assert len(load(dataset)) == len(values)
    # Written anew, so that the build is not recognized by its files.
    assert source == source_of(project, today)
    assert not project.ordered(source, version=dataset.version).changed


@pytest.mark.parametrize(
    ("before", "today", "row", "changed"),
    [
        ("1", "1|2.5", '2: "2.5"', "float32"),
        ("1", "1|2|unknown", '3: "unknown"', "text"),
        ("1", "1|2|3|4|5|6|oops", '7: "oops"', "text"),
        ("1", "1|007", '2: "007"', "text"),
        ([1], ["1", "007"], '2: "007"', "text"),
        ("1", "1|", "2: the value", "float32"),
        ("1", "|", "1: the value", "float32"),
        ("1", "1|NULL", '2: "NULL"', "float32"),
        ("true", "true|", "2: the value", "float32"),
        ("1.5", "true|2.5", '1: "true"', "text"),
        ("true", "0|2", '2: "2"', "int64"),
        ("1.5", "1|16777217", '2: "16777217"', "float64"),
        ("1.5", "1|1e-60", '2: "1e-60"', "float64"),
        ("1", pa.array([datetime(2026, 1, 2)]), "1: datetime", "timestamp"),
        ("2026-01-02", "2026-01-03|soon", '2: "soon"', "text"),
        ([1], [[1, 2]], "1: [1, 2]", "list of int64"),
        (["a"], [["a"]], "1: ['a']", "list of text"),
        ([[1]], [1], "1: 1", "int64"),
        ([[1]], [[1], [2.5]], "2: [2.5]", "list of float32"),
        (tensors([1, 2]), [[1, 2], [3]], "2: [3]", "list of int64"),
        ([{"a": 1}], [{"a": 1}, {"a": 2.5}], "2: {'a': 2.5}", "{a: float32}"),
        ([{"a": 1}], [{"a": 1}, None], "2: the value", "{a: float32}"),
        ([[{"a": 1}]], [[{"a": 2.5}]], "1: [{'a': 2.5}]", "list of {a: float32}"),
        (["a"], [{"a": 1}], "1: {'a': 1}", None),
        ([{"a": 1}], [1], "1: 1", "int64"),
    ],
)
def test_value_that_does_not_fit_stops_prepare_and_each_way_on_works(project, before, today, row, changed):
    project.build(source_of(project, before))
    source = source_of(project, today)
    with pytest.raises(BadInputError) as raised:
        stages_of(project.spec(source, max_bad_records=9))[0](None)
    assert f", row {row}" in str(raised.value)
    assert "schema_from=None" in str(raised.value)
    if changed:
        declared = eval(re.search(r"features=(\{.*?\})", str(raised.value))[1])
        assert types(project.build(source, features=declared))["x"] == changed
    if "oops" not in today:
        assert project.build(source, schema_from=None).changes[0].startswith("A fresh start")


@pytest.mark.parametrize(
    ("declared", "before", "today"),
    [
        (["a", "b"], [["a"]], [None]),
        ("float32", [[1.5]], [None]),
        ("label", [["a"]], [[]]),
        ("int64", [[1]], [None]),
    ],
)
def test_declared_values_stay_in_their_lists(project, declared, before, today):
    first, second = (project.build(source_of(project, x), features={"x": declared}) for x in (before, today))
    assert types(first) == types(second)
    assert "does not fit" in project.refusal(source_of(project, before[0]), features={"x": declared})


@pytest.mark.parametrize("declared", ["label", ["p", "q"]])
def test_declared_field_stays_on_a_day_of_empty_lists(project, declared):
    days = [project.build(source_of(project, x), features={"x/a": declared}) for x in ([[{"a": "p"}]], [[]])]
    assert classes(days[0]) == classes(days[1])


def test_gap_in_place_of_a_struct_names_the_fields_to_fill(project):
    project.build(source_of(project, [{"a": 1, "b": True, "c": "x"}]))
    assert 'fill={"x/a": 0, "x/b": False}' in project.refusal(source := source_of(project, [None]))
    assert project.column(source, fill={"x/a": 0, "x/b": False})[1] == [{"a": 0, "b": False, "c": None}]


def test_type_is_remembered_over_days_without_the_column(project):
    def day(row, **settings):
        return project.build(project.jsonl(json.dumps({"s": {"k": 1}} | row)), **settings)

    first = day({"x": 1.5, "pet": "dog", "s": {"k": 1, "b": "A"}}, features={"pet": "label"})
    for _ in range(2):
        assert b"dog" not in b"".join(files_of(day({})).values())
    last = day({"x": 1, "pet": "cat", "s": {"k": 1, "b": 2}})
    assert (types(last) | {"pet": ""}, classes(last)) == (types(first) | {"pet": ""}, {"pet": ["dog", "cat"]})


@pytest.mark.parametrize(
    ("step", "features", "before", "today", "values"),
    [
        (Map(lambda batch: batch), {"x": "label"}, "A1|1.10|1.1", "1.10", ["1.10"]),
        (Map(lambda batch: batch), {}, "A1", "1.50|1e3", ["1.50", "1e3"]),
        (Select("x || '!' AS x"), {}, "A1", "1.50", ["1.50!"]),
        (Where("x <> 'test'"), {"x": "label"}, "A1|7", "7", ["7"]),
        (Select("x * 2 AS x", "id"), {}, "1.5", "|", [None, None]),
        (Select("x // 2 AS x"), {}, "1.5", "3", [1.5]),
    ],
)
def test_steps_see_the_type_that_they_saw_before(project, step, features, before, today, values):
    for cells in (before, today, today):
        source = dataclasses.replace(source_of(project, cells), steps=[step])
        dataset = project.ordered(source, features=features)
    assert [row["x"] for row in head(dataset)] == values


def test_image_that_a_transform_passes_on_is_built_again_unchanged(project):
    source = project.parquet({"x": [picture("PNG")]})
    spec = project.spec(source, features={"x": "image"}, transform=dict)
    assert [project.run(spec).changed for _ in range(2)] == [True, False]


def test_fill_keeps_integers_and_a_row_without_its_key_is_only_a_bad_record(project):
    project.build(project.csv("id,x\n1,1\n", key="id"))
    dataset = project.ordered(project.csv("id,x\n1,\n,3\n2,4\n", key="id"), fill={"x": 0}, max_bad_records=1)
    assert head(dataset) == [{"id": 1, "x": 0}, {"id": 2, "x": 4}]
    assert 'row 2: "x2"' in project.refusal(project.csv("id,x\n1,1\nx2,2\n", key="id"), max_bad_records=1)


def test_row_is_found_among_many_files_and_after_steps(project):
    project.build(project.parquet({"x": [1]}))
    for n in range(12):
        project.parquet({"x": [1.0, 2.5 if n in (3, 7) else 2.0], "day": [n, n]}, f"t/{n:02}.parquet")
    message = project.refusal(sources.Parquet(project.folder / "in/t", steps=[Where("day > 3")]))
    assert "07.parquet, row 2: 2.5" in message


def test_expression_sees_text_on_a_day_of_digits(project):
    for cells in ("1A\n2B", "10\n20"):
        rows = project.rows(project.csv(f"zip\n{cells}\n", steps=[Where("starts_with(zip, '1')")]))
    assert rows == [{"zip": "10"}]


def test_rows_without_a_key_stay_in_their_splits_when_text_is_all_digits(project):
    def in_test(*more):
        source = project.csv("code\n" + "\n".join([*map(str, range(60)), *more]))
        dataset = project.build(
            source=source, ratios={"train": 1, "test": 1}, features={"code": "text"} if more else {}
        )
        return {row["code"] for row in head(dataset, "test")} - set(more)

    assert in_test("A1") == in_test()


def test_previous_is_the_highest_version_below_or_else_the_lowest_above(project):
    for version, cell in (("3.0.0", "1.5"), ("5.0.0", "a")):
        project.build(source_of(project, cell), version=version, schema_from=None)
    built = {
        v: types(project.build(source_of(project, "1"), version=v))["x"] for v in ("10.0.0", "4.0.0", "1.0.0")
    }
    assert built == {"10.0.0": "text", "4.0.0": "float32", "1.0.0": "float32"}


def test_each_config_has_its_own_schema(project):
    project.build(source_of(project, "1"), config="a")
    assert types(project.build(source_of(project, "x"), config="b"))["x"] == "text"


def test_types_that_the_input_states_are_fitted_too(project):
    def copied(cell):
        return sources.Dataset(project.build(source_of(project, cell), name="raw", schema_from=None).path)

    project.build(copied("1.5"))
    assert project.column(copied("2")) == ("float32", [2])
    assert '"x" is float32' in project.refusal(copied("two"))


def test_version_that_tfds_wrote_gives_its_types_and_ids(project):
    features = {
        "n": np.int32,
        "real": np.float64,
        "pet": F.ClassLabel(names=["dog", "cat"]),
        "word": F.Text(),
    }
    tfds.dataset_builders.store_as_tfds_dataset(
        name="shop",
        version="0.1.0",
        data_dir=project.data_dir,
        features=F.FeaturesDict(features),
        split_datasets={"train": [(0, {"n": 1, "real": 0.5, "pet": "cat", "word": "a"})]},
    )
    dataset = project.build(project.csv("n,real,pet,word\n2,3,ant,4\n"))
    assert load(dataset) == [{"n": 2, "real": 3, "pet": 2, "word": b"4"}]
    assert (types(dataset)["n"], classes(dataset)) == ("int32", {"pet": ["dog", "cat", "ant"]})
    assert "does not fit" in project.refusal(project.csv(f"n\n{2**31}\n"))


@pytest.mark.parametrize("file", ["features.json", "x.labels.txt", "manifest.json", "dataset_info.json"])
def test_version_that_cannot_be_read_is_no_fresh_start_and_is_mended_with_its_own_ids(project, file):
    first = project.spec(project.csv("x\ncat\ndog\n", "first.csv"), features={"x": "label"}, overwrite=True)
    whole = files_of(project.run(first))
    project.build(project.csv("x\nant\n"), version="3.0.0")
    (project.data_dir / "shop/1.0.0" / file).write_bytes(whole[file][4:])
    assert "schema_from=None" in project.refusal(
        project.csv("x\ncat\n"), CorruptDatasetError, version="2.0.0"
    )
    mended = files_of(project.run(first))
    assert {name for name in whole if whole[name] != mended[name]} <= {"manifest.json"} & {file}


def test_folder_that_is_no_version_is_named(project):
    assert "nowhere" in project.refusal(
        source_of(project, "1"), MissingInputError, schema_from=project.folder / "nowhere"
    )


def test_image_keeps_its_depth_and_its_shape(project):
    def images(*files, steps=(), **settings):
        source = project.parquet({"x": list(files)}, steps=steps)
        return {"train": source, "features": {"x": "image"}, **settings}

    deep, plain, small = picture("PNG", "I;16"), picture("PNG"), picture("PNG", size=(4, 4))
    project.build(**images(deep, config="deep"))
    kept = project.build(**images(plain, config="deep"))
    assert (types(kept)["x"], np.max(load(kept)[0]["x"]) > 255) == ("image[?, ?, 3] of uint16", True)

    project.build(**images(plain, steps=[Resize("x", size=(4, 4))]))
    assert types(project.build(project.parquet({"x": [small]})))["x"] == "image[4, 4, 3]"
    assert "row 2" in project.refusal(**images(small, plain))
    assert "shape=(2, 2, 3)" in project.refusal(**images(plain, steps=[Resize("x", size=(2, 2))]))
    assert "dtype=np.uint16" in project.refusal(**images(small, picture("PNG", "I;16", size=(4, 4))))


@pytest.mark.parametrize(
    ("channels", "rate", "subtype", "message"),
    [
        (1, 16000, "PCM_16", "at 16,000 Hz"),
        (2, 8000, "PCM_16", "int64[?, 2]"),
        (1, 8000, "PCM_24", "of 32 bits"),
    ],
)
def test_sound_keeps_its_rate_its_channels_and_its_depth(project, channels, rate, subtype, message):
    def sounds(channels, rate, subtype):
        soundfile.write(file := io.BytesIO(), np.zeros((9, channels)), rate, subtype, format="WAV")
        return project.parquet({"x": [file.getvalue()]})

    project.build(sounds(1, 8000, "PCM_16"), features={"x": "audio"})
    assert project.build(sounds(1, 8000, "PCM_16")).changes == []
    assert message in project.refusal(sounds(channels, rate, subtype), features={"x": "audio"})
