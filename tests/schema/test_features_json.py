"""Every form of features.json gives the same layout, whatever the fields are called."""

import json

import pytest
import tensorflow_datasets as tfds
from google.protobuf.json_format import MessageToDict

from airflow_tfrecord.schema.features_json import layout_from
from airflow_tfrecord.schema.layout import Group, Leaf
from tests.support.building import head

WORDS = ["type", "content", "features", "feature", "proto_cls", "pythonClassName", "featuresDict", "shape"]


def oldest(feature):
    if not isinstance(feature, tfds.features.FeaturesDict):
        return {"type": feature.to_json()["type"], "content": {}}
    return {"type": feature.to_json()["type"], "content": {name: oldest(feature[name]) for name in feature}}


@pytest.mark.parametrize("form", [oldest, lambda f: f.to_json(), lambda f: MessageToDict(f.to_proto())])
@pytest.mark.parametrize("word", WORDS)
def test_field_may_be_named_like_a_word_of_the_format(form, word):
    text = tfds.features.Text()
    for features, layout in [
        ({word: text}, Group({word: Leaf("text")})),
        ({word: {"type": text}}, Group({word: Group({"type": Leaf("text")})})),
    ]:
        assert layout_from(form(tfds.features.FeaturesDict(features)), lambda _: ()) == layout


def test_version_with_such_columns_is_read_back(project):
    rows = [{word: dict.fromkeys(WORDS, word) for word in WORDS}]
    assert head(project.ordered(project.jsonl(json.dumps(rows[0])))) == rows
