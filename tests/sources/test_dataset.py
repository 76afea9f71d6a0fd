"""A published version as a source. tests/conformance passes every connector through it."""

import datetime as dt
from pathlib import Path

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.steps import Select, Where
from tests.support.builders import Pets
from tests.support.building import content_of, head, load, types

pytestmark = pytest.mark.engine("in_process")

TABLE = {
    "id": list(range(40)),
    "city": [None, "Åre", "Oslo", "Bern"] * 10,
    "kind": ["b", "a", None, "a"] * 10,
    "at": [dt.datetime(2026, 1, day) for day in range(1, 11)] * 4,
    "exact": [2.0**40 + 1, None] * 20,
    "blob": [b"\xff", b"a"] * 20,
}


@pytest.fixture
def published(project):
    source = project.parquet(TABLE, key="id")
    return project.build(
        source=source, ratios={"train": 3, "test": 1}, features={"kind": "label"}, num_shards=2
    )


def test_same_key_gives_the_same_version_again(project, published):
    by_name = {name: sources.Dataset(published.path, key="id") for name in ("train", "test")}
    assert content_of(project.build(splits=by_name, num_shards=2)) == content_of(published)
    whole = sources.Dataset(published.path, key="id", split="all")
    assert content_of(
        project.build(source=whole, ratios={"train": 3, "test": 1}, num_shards=2)
    ) == content_of(published)


def test_steps_see_text_times_and_class_ids(project, published):
    steps = [Where("city = 'Åre' AND kind = 0 AND day(\"at\") = 2"), Select("id", "kind AS class")]
    dataset = project.ordered(sources.Dataset(published.path, split="train+test", key="id", steps=steps))
    assert head(dataset) == [{"id": 1, "class": "a"}, {"id": 21, "class": "a"}]


def test_version_that_tfds_wrote_keeps_its_features_and_its_order(project):
    own = Pets(data_dir=project.folder / "tfds")
    own.download_and_prepare(file_format="tfrecord")
    dataset = project.ordered(sources.Dataset(own.data_dir))
    assert (load(dataset), types(dataset)["label"]) == (load(own.data_dir), "label of 2 classes")


def test_shard_that_lacks_records_is_refused(project, published):
    next(Path(published.path).glob("*-train.tfrecord-00000*")).write_bytes(b"")
    assert "has 0 examples" in project.refusal(sources.Dataset(published.path), CorruptDatasetError)


def test_split_is_never_guessed_and_a_version_is_not_its_own_input(project, published):
    source = sources.Dataset(published.path)
    assert "has the splits test, train" in project.refusal(
        None, InvalidSpecError, source=source, ratios={"train": 1, "x": 1}
    )
    assert "from itself" in project.refusal(
        source, InvalidSpecError, version=published.version, overwrite=True
    )
