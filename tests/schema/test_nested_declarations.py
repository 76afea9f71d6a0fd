"""Declaring one field of a struct."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import head, load, types
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

USERS = (
    '{"user": {"country": "PE", "age": "31", "note": "a"}, "items": [{"kind": "b", "n": 1}]}\n'
    '{"user": {"country": "NO", "age": "7", "note": "b"}, "items": [{"kind": "a", "n": 2}]}\n'
)


def test_short_names_and_connectors_apply_to_their_field_alone(project):
    features = {
        "user/country": "label",
        "user/age": "int64",
        "items/kind": tfds.features.ClassLabel(names=["b", "c", "a"]),
    }
    dataset = project.ordered(project.jsonl(USERS), features=features)
    assert types(dataset) == {
        "items": "list of {kind: label of 3 classes, n: int64}",
        "user": "{age: int64, country: label of 2 classes, note: text}",
    }
    assert load(dataset)[1] == {
        "user": {"age": 7, "country": 0, "note": b"b"},
        "items": {"kind": [2], "n": [2]},
    }


def test_field_wins_over_the_column_around_it(project):
    dataset = project.build(project.jsonl(USERS), features={"user": "label", "user/age": "float32"})
    assert types(dataset)["user"] == "{age: float32, country: label of 2 classes, note: label of 2 classes}"


def test_image_in_a_field_is_a_path_in_a_table_and_an_array_from_a_function(project):
    project.file("a.png", picture("PNG", size=(3, 2)))
    table = project.jsonl('{"post": {"photo": "a.png", "likes": 4}}\n')
    made = sources.Generator(lambda: [(0, {"post": {"photo": np.zeros((2, 3, 3), np.uint8), "likes": 4}})])
    for source in (table, made):
        [example] = load(project.build(source, features={"post/photo": "image"}))
        assert (np.shape(example["post"]["photo"]), example["post"]["likes"]) == ((2, 3, 3), 4)


def test_column_with_a_slash_in_its_name_is_still_that_column(project):
    assert head(project.build(project.csv("km/h,km\n7,1\n"), features={"km/h": "text"})) == [
        {"km/h": "7", "km": 1}
    ]


def test_declaration_that_would_do_nothing_is_refused(project):
    assert 'Did you mean "user/country"' in project.refusal(
        project.jsonl(USERS), features={"user/county": "label"}
    )
    twice = {"user": {"age": np.str_, "country": np.str_, "note": np.str_}, "user/age": "int64"}
    assert "Keep one" in project.refusal(project.jsonl(USERS), InvalidSpecError, features=twice)
