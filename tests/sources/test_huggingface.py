"""What Hugging Face's datasets library writes."""

import json

import pyarrow as pa
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.detection import detect_format
from airflow_tfrecord.steps import Select
from tests.support.building import files_of, head, load, types
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")


def table(names=("dog", "cat", "emu"), labels=(1, 0, -1)):
    label = {"_type": "ClassLabel", "names": list(names)}
    features = {
        "label": label,
        "photo": {"_type": "Image"},
        "tags": {"_type": "Sequence", "feature": label},
        "boxes": [{"kind": label, "x": {"_type": "Value", "dtype": "int64"}}],
    }
    count = len(labels)
    columns = {
        "label": list(labels),
        "photo": [{"bytes": picture("PNG"), "path": "a.png"}] * count,
        "tags": [[0, 1]] * count,
        "boxes": [[{"kind": 1, "x": 5}]] * count,
    }
    return pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def saved(project, folder, tables, listed=None):
    for name, each in tables.items():
        with pa.ipc.new_stream(str(project.file(f"{folder}/{name}", b"")), each.schema) as stream:
            stream.write_table(each)
    state = {"_data_files": [{"filename": name} for name in listed or tables]}
    project.file(f"{folder}/dataset_info.json", "{}")
    return project.file(f"{folder}/state.json", json.dumps(state)).parent


def notes(dataset):
    return " ".join(json.loads(files_of(dataset)["manifest.json"])["notes"])


def test_saved_dataset_has_its_labels_and_images_and_not_its_caches(project):
    folder = saved(
        project,
        "pets",
        {"data-00000-of-00001.arrow": table(), "cache-1.arrow": table()},
        ["data-00000-of-00001.arrow"],
    )
    dataset = project.ordered(sources.Arrow(folder, steps=[Select("* RENAME (label AS pet)")]))
    assert [(row["pet"], row["tags"], row["boxes"]) for row in head(dataset)] == [
        (pet, ["dog", "cat"], [{"kind": "cat", "x": 5}]) for pet in ("cat", "dog", None)
    ]
    for path in (folder / "*.arrow", folder.parent):
        assert len(project.rows(sources.Arrow(path))) == 3
    assert [row["pet"] for row in load(dataset)] == [1, 0, -1]
    assert (types(dataset)["photo"], detect_format(str(folder))) == ("image[?, ?, 3]", "arrow")


def test_saved_dataset_that_is_not_whole_or_has_several_splits_is_refused(project):
    folder = saved(project, "all/train", {"a.arrow": table()}, ["a.arrow", "b.arrow"])
    assert "lacks b.arrow" in project.refusal(sources.Arrow(folder), MissingInputError)
    project.file("all/dataset_dict.json", '{"splits": ["train", "test"]}')
    assert f'sources.Arrow("{folder}")' in project.refusal(sources.Arrow(folder.parent), InvalidSpecError)


def test_parquet_has_its_labels_and_images_unless_they_are_turned_off(project):
    plain = project.ordered(project.parquet(table(), huggingface=False))
    assert (types(plain)["label"], head(plain)[0]["label"]) == ("int64", 1)
    asked = project.ordered(project.parquet(table()), features={"tags": "int64", "label": "label"})
    assert (head(asked)[0]["label"], head(asked)[0]["tags"], types(asked)["photo"]) == (
        "cat",
        [0, 1],
        "image[?, ?, 3]",
    )


def test_classes_that_tfds_would_lose_are_refused_until_they_are_declared(project):
    source = sources.Arrow(saved(project, "pets", {"a.arrow": table(("a", "a"))}), columns=["label"])
    assert "twice" in project.refusal(source)
    assert project.column(source, "label", features={"label": "int64"})[1][:2] == [1, 0]


def test_files_with_different_classes_need_a_source_each(project):
    folder = saved(project, "pets", {"a.arrow": table("abc"), "b.arrow": table("bac")})
    assert "a source of its own in a Concat" in project.refusal(sources.Arrow(folder))
    splits = {
        name: sources.Arrow(saved(project, name, {"a.arrow": table(names)}))
        for name, names in {"train": "abc", "test": "bac"}.items()
    }
    dataset = project.ordered(splits=splits)
    assert [head(dataset, split)[0]["label"] for split in splits] == ["b", "a"]
