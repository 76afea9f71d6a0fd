"""Classes are matched by name, wherever their ids come from."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow_datasets as tfds

from airflow_tfrecord import sources, splitting
from airflow_tfrecord.steps import Map, Select, Where
from tests.support.building import head, load, types
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

F = tfds.features


def version(project, pets, names=None, **columns):
    label = F.ClassLabel(names=names) if names else "label"
    source = project.parquet({"pet": pets, **columns})
    return project.ordered(source, name="pets", features={"pet": label}, schema_from=None).path


def huggingface(project, ids, names, name="hf.parquet", **options):
    features = {"pet": {"_type": "ClassLabel", "names": names}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return project.parquet(pa.table({"pet": ids}, metadata=metadata), name, **options)


def coco(project, classes, name="a"):
    project.file(f"{name}/{name}.png", picture("PNG"))
    document = {
        "images": [{"id": 1, "file_name": f"{name}.png"}],
        "categories": [{"id": n, "name": each} for n, each in enumerate(classes)],
        "annotations": [{"image_id": 1, "category_id": n, "bbox": [0, 0, 2, 3]} for n in range(len(classes))],
    }
    return sources.COCO(project.file(f"{name}/coco.json", json.dumps(document)))


def classes_of(dataset):
    return tfds.builder_from_directory(dataset.path).info.features["pet"].names


@pytest.fixture(params=["version", "huggingface"])
def pets(project, request):
    """Make a source of a dog, a cat and a row without a label, with the classes dog and cat."""
    if request.param == "huggingface":
        return lambda *steps: huggingface(project, [0, 1, -1], ["dog", "cat"], steps=steps)
    path = version(project, ["dog", "cat", None], ["dog", "cat"])
    return lambda *steps: sources.Dataset(path, steps=steps)


def test_label_gets_the_ids_of_the_declared_classes(project, pets):
    declared = F.ClassLabel(names=["ant", "cat", "dog"])
    assert load(project.ordered(pets(), features={"pet": declared})) == [{"pet": n} for n in (2, 1, -1)]
    renamed = pets(Select("pet AS x"), Map(lambda batch: batch))
    assert project.column(renamed, features={"x": declared})[1] == ["dog", "cat", None]
    assert project.column(pets(), "pet", features={"pet": "text"}, fill={"pet": ""})[1] == ["dog", "cat", ""]
    message = project.refusal(pets(), features={"pet": F.ClassLabel(names=["ant", "cat"])})
    assert '"dog" in column "pet" is not one of its classes' in message


def test_cache_tells_apart_ids_that_stand_for_other_classes(project):
    settings = {
        "features": {"pet": F.ClassLabel(names=["a", "b", "c"])},
        "cache_dir": project.folder / "cache",
    }
    for names in (["b", "a"], ["c", "b"]):
        source = sources.Dataset(
            version(project, names, names), key="n", steps=[Select("pet", "pet + 0 AS n")]
        )
        assert project.column(source, "pet", **settings)[1] == names


def test_objects_get_the_ids_of_the_declared_classes_or_of_the_union(project):
    def labels(source, **settings):
        dataset = project.build(source, **settings)
        assert types(dataset)["objects"].startswith(
            "list of {area: float32, bbox: float32[4], is_crowd: bool"
        )
        return sorted([each["label"] for each in row["objects"]] for row in head(dataset))

    pets, declared = coco(project, ["cat", "dog"]), F.ClassLabel(names=["ant", "dog", "cat"])
    whole = F.Sequence({"bbox": F.BBoxFeature(), "label": declared, "area": np.float32, "is_crowd": np.bool_})
    for features in {"objects/label": declared}, {"objects": whole}:
        assert labels(pets, features=features) == [["cat", "dog"]]
    assert labels(sources.Concat([pets, coco(project, ["ant", "cat"], "b")])) == [
        ["ant", "cat"],
        ["cat", "dog"],
    ]


@pytest.mark.parametrize("features", [{}, {"pet": "label"}])
@pytest.mark.parametrize("kind", ["version", "csv", "huggingface"])
def test_concat_takes_the_union_of_the_classes(project, pets, kind, features):
    other = {
        "version": lambda: sources.Dataset(version(project, ["cat", "ant"])),
        "csv": lambda: project.csv("pet\ncat\nant\n"),
        "huggingface": lambda: huggingface(project, [0, 1], ["cat", "ant"], "other.parquet"),
    }[kind]()
    dataset = project.ordered(sources.Concat([pets(), other]), features=features)
    assert [row["pet"] for row in head(dataset)] == ["dog", "cat", None, "cat", "ant"]
    assert classes_of(dataset) == ["ant", "cat", "dog"]
    cats = sources.Concat([pets(), other], steps=[Where("pet = 'cat'")])
    assert project.column(cats, "pet", features=features)[1] == ["cat", "cat"]


def test_classes_that_include_all_others_keep_their_ids(project, pets):
    parts = [sources.Dataset(version(project, ["cat"])), pets(), project.csv("pet\ncat\n0\n")]
    dataset = project.ordered(sources.Concat(parts))
    assert [row["pet"] for row in head(dataset)] == ["cat", "dog", "cat", None, "cat", "dog"]
    assert classes_of(dataset) == ["dog", "cat"]


def test_splits_from_two_versions_share_their_ids(project, pets):
    test = sources.Dataset(version(project, ["cat", "ant"]), split="train")
    assert head(project.ordered(splits={"train": pets(), "test": test}), "test") == [
        {"pet": "cat"},
        {"pet": "ant"},
    ]


def test_classes_that_cannot_be_matched_stop_the_build(project, pets):
    unnamed, unlike = (sources.Dataset(version(project, each)) for each in ([0, 1], ["Hund", "Katze"]))
    assert "Only some of the inputs name the classes" in project.refusal(sources.Concat([pets(), unnamed]))
    assert "stand for other classes" in project.refusal(
        sources.Concat([pets(), unlike]), features={"pet": "int64"}
    )
    assert "disjoint_classes" in project.refusal(sources.Concat([pets(), unlike]))


@pytest.mark.parametrize(
    ("condition", "parameters", "expected"),
    [
        ("pet = 'cat'", None, ["cat"]),
        ("PET <> 'cat'", None, ["dog"]),
        ("pet = 1", None, ["cat"]),
        ("pet = 'cat' OR pet = 0", None, ["dog", "cat"]),
        ("pet IN ('cat', 'ant')", None, ["cat"]),
        ("upper(pet) = 'CAT' AND pet::VARCHAR = 'cat'", None, ["cat"]),
        ("pet LIKE 'd%'", None, ["dog"]),
        ("pet = $pet", {"pet": "dog"}, ["dog"]),
        ("pet = $pet", {"pet": "1"}, ["cat"]),
        ("pet IN $pets", {"pets": ["dog"]}, ["dog"]),
        ("CASE pet WHEN 'dog' THEN true END", None, ["dog"]),
    ],
)
def test_label_is_compared_with_a_name_or_an_id(project, pets, condition, parameters, expected):
    assert project.column(pets(Where(condition, parameters=parameters)), "pet")[1] == expected


def test_label_in_a_list_or_beside_another_label_is_compared_by_name(project):
    table = {"pet": ["b", "c"], "guess": ["b", "a"], "tags": [["x"], ["y", "x"]]}
    path = project.ordered(project.parquet(table), features=dict.fromkeys(table, "label")).path
    steps = [Select("pet = guess AS same", "'y' IN tags AS has_y")]
    assert project.rows(sources.Dataset(path, steps=steps)) == [
        {"same": True, "has_y": False},
        {"same": False, "has_y": True},
    ]


def test_label_that_is_not_stored_divides_the_rows_by_name(project, pets):
    source = pets(Where("pet >= 0"), Select("pet + 10 AS n"))
    source = (
        sources.Dataset(source.path, split="train", steps=source.steps)
        if hasattr(source, "split")
        else source
    )
    rule = splitting.ByColumn("pet", values={"train": "cat", "test": "dog"})
    assert head(project.build(source=source, split_by=rule), "test") == [{"n": 10}]


def test_ids_that_a_function_changes_are_not_taken_for_the_old_classes(project, pets):
    flip = Map(lambda batch: pa.table({"pet": pc.subtract(1, pc.abs(batch["pet"]))}))
    message = project.refusal(pets(flip), features={"pet": F.ClassLabel(names=["cat", "dog"])})
    assert 'A function may have changed the ids in "pet"' in message
    new = {"pet": F.ClassLabel(names=["quiet", "loud"])}
    assert project.column(pets(flip), "pet", features=new)[1] == ["loud", "quiet", "quiet"]


def test_column_that_only_one_version_has_is_missing_in_the_other(project):
    columns = {"n": [2], "t": ["x"], "flag": [True], "tags": [[1]], "s": [{"a": 1}]}
    first, second = version(project, ["cat"], **columns), project.build(project.parquet({"y": [0.5]})).path
    assert project.rows(
        sources.Concat([sources.Dataset(first), sources.Dataset(second)]), accept=["renamed_columns"]
    ) == [
        {"pet": "cat", "n": 2, "t": "x", "flag": 1, "tags": [1], "s": {"a": 1}, "y": None},
        {"pet": None, "n": None, "t": None, "flag": None, "tags": [], "s": {"a": None}, "y": 0.5},
    ]


@pytest.mark.parametrize("copies", [1, 2])
def test_label_that_a_function_renames_or_repeats_keeps_its_classes(project, copies):
    def function(batch):
        return pa.concat_batches([batch] * 2) if copies > 1 else batch.rename_columns({"pet": "x"})

    name, declared = "pet" if copies > 1 else "x", F.ClassLabel(names=["ant", "cat", "dog"])
    source = sources.Dataset(version(project, ["cat", "dog"], n=[5, 9]), steps=[Map(function)])
    assert project.column(source, name, features={name: declared})[1] == ["cat", "dog"] * copies


def test_input_that_lacks_a_label_compares_it_as_missing(project, pets):
    source = sources.Concat([pets(), project.parquet({"n": [9]})], steps=[Where("pet = 'cat' OR n = 9")])
    assert project.rows(source, accept=["renamed_columns"]) == [
        {"pet": "cat", "n": None},
        {"pet": None, "n": 9},
    ]
