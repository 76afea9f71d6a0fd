"""Unchanged TFDS builders, against what TFDS itself makes of them."""

import gzip
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import tensorflow_datasets as tfds
from click.testing import CliRunner

from airflow_tfrecord import sources
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.steps import Select, Where
from tests.support.builders import Downloaded, Pets, Phrases, Squares
from tests.support.building import files_of, head, load
from tests.support.reference import assert_same_as_tfds, parsed_shard

pytestmark = pytest.mark.engine("in_process")


def both(builder, **options):
    return {name: sources.Builder(builder, **options) for name in ("train", "test")}


@pytest.mark.parametrize(("builder", "config"), [(Pets, None), (Pets, "large"), (Phrases, None)])
def test_result_is_that_of_tfds_example_for_example(project, builder, config):
    own = builder(data_dir=project.folder / "tfds", config=config)
    own.download_and_prepare()
    splits = {name: sources.Builder(builder) for name in own.info.splits}
    dataset = project.build(splits=splits, name=own.name, config=config)

    shards = sorted(Path(own.data_dir).glob("*.tfrecord-*"))
    assert len(shards) == len(splits)
    for shard in shards:
        assert parsed_shard(f"{dataset.path}/{shard.name}") == parsed_shard(shard)
    assert load(dataset) == load(own.data_dir)
    info = tfds.builder_from_directory(dataset.path).info
    for name in ("description", "citation", "supervised_keys", "homepage", "disable_shuffling"):
        assert getattr(info, name) == getattr(own.info, name)
    assert info.redistribution_info == own.info.redistribution_info


def test_command_line_takes_the_name_the_version_the_config_and_all_splits(project):
    line = f"build --builder tests.support.builders:Pets --data-dir {project.data_dir}"
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.stdout.splitlines()[-1] == str(project.data_dir / "pets/small/2.1.0")
    builder = tfds.builder_from_directory(project.data_dir / "pets/small/2.1.0")
    image, _ = next(iter(builder.as_dataset(split="test", as_supervised=True)))
    assert (image.shape, builder.info.features["label"].names) == ((2, 3, 3), ["dog", "cat"])
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == {
        "train": 12,
        "test": 5,
    }


def test_beam_builder_gives_the_examples_of_its_transform(project):
    examples = [(n, {"x": n * n}) for n in range(20)]
    assert_same_as_tfds(project.build(sources.Builder(Squares)), examples, project.folder / "tfds")


def test_downloads_happen_once(project, monkeypatch):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    served = project.file("train.csv.gz", gzip.compress(b"x\n1\n2\n")).parent
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(Downloaded, "url", f"http://127.0.0.1:{server.server_port}/train.csv.gz")
        assert "Ask for test.csv" in project.refusal(splits=both(Downloaded), error=MissingInputError)
        manual = project.file("manual/test.csv", "x\n3\n").parent
        for _ in range(2):
            dataset = project.build(splits=both(Downloaded, manual_dir=manual))
            assert (sorted(row["x"] for row in head(dataset)), head(dataset, "test")) == ([1, 2], [{"x": 3}])
        server.shutdown()
    assert requests == ["/train.csv.gz"]


def test_splits_can_be_joined_and_divided_anew_although_their_keys_repeat(project):
    source = sources.Builder("tests.support.builders:Pets", split="all", steps=[Where("size < 1")])
    dataset = project.build(source=source, ratios={"train": 1, "test": 1}, description="Mine.")
    assert sum(split.num_examples for split in dataset.splits.values()) == 6
    assert json.loads(files_of(dataset)["dataset_info.json"])["description"] == "Mine."


def test_one_split_can_feed_two(project):
    dataset = project.build(splits=both(Pets, split="test"))
    assert [split.num_examples for split in dataset.splits.values()] == [5, 5]


def test_supervised_keys_go_with_the_features_that_they_name(project):
    files = files_of(project.build(sources.Builder(Pets, steps=[Select("image", "size")])))
    assert (
        b"supervisedKeys" in files["dataset_info.json"],
        b"no feature label" in files["manifest.json"],
    ) == (False, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"splits": {"dev": sources.Builder(Pets)}}, "has the splits train, test"),
        ({"splits": both(Phrases)}, "has the splits train."),
        ({"train": sources.Builder(Pets, split="train[:10%]")}, "steps.Sample"),
        ({"train": sources.Builder(Pets, config="huge")}, "It has: small, large"),
        ({"train": sources.Builder("no.such:Builder")}, "cannot be imported"),
        ({"train": sources.Builder(dict)}, "not a subclass"),
        ({"train": sources.Builder(Squares), "on_duplicate": "first"}, "has no order"),
    ],
)
def test_what_cannot_be_built_says_why(project, settings, message):
    assert message in project.refusal(error=InvalidSpecError, **settings)
