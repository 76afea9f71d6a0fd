import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from click.testing import CliRunner

from airflow_tfrecord.cli import main
from airflow_tfrecord.storage.location import Location
from tests.support.stages import flip_a_byte

pytestmark = pytest.mark.engine("in_process")


def run(command, folder):
    return CliRunner().invoke(main, [command, str(folder)], catch_exceptions=False)


@pytest.fixture
def folder(project):
    return Path(project.ordered(project.parquet({"x": range(10, 25)}), num_shards=3).path)


def shard(folder, index):
    return next(folder.glob(f"*-0000{index}-of-*"))


def test_every_wrong_shard_and_record_is_named(folder):
    flip_a_byte(Location(str(shard(folder, 0))))
    shard(folder, 1).write_bytes(shard(folder, 1).read_bytes()[:-5])
    shard(folder, 2).unlink()
    result = run("verify", folder)
    assert result.exit_code == 1
    assert [line.rpartition("tfrecord-")[2] for line in result.stderr.splitlines()] == [
        "00000-of-00003: record 3 has a wrong checksum.",
        "00001-of-00003: record 5 is cut off.",
        "00002-of-00003 is missing.",
    ]


def test_sound_records_in_the_wrong_number_or_place_are_noticed(folder):
    shard(folder, 1).write_bytes(shard(folder, 0).read_bytes())
    shard(folder, 2).write_bytes(shard(folder, 2).read_bytes() * 2)
    problems = run("verify", folder).stderr
    assert "00001-of-00003 does not have the size and checksum" in problems
    assert "00002-of-00003 has 10 records, not 5" in problems


@pytest.mark.parametrize("name", ["features.json", "dataset_info.json", "manifest.json"])
def test_damaged_metadata_is_named(folder, name):
    (folder / name).write_text("{")
    result = run("verify", folder)
    assert (result.exit_code, name in result.stderr) == (1, True)


def test_manifest_of_a_later_format_asks_for_an_upgrade(folder):
    (folder / "manifest.json").write_text('{"format": 2}')
    assert "Upgrade" in run("verify", folder).stderr


def test_version_in_a_bucket_is_verified(bucket_site, project):
    dataset = project.build(project.parquet({"x": range(9)}), data_dir=bucket_site.root.url)
    assert run("verify", dataset.path).exit_code == 0
    flip_a_byte(Location(dataset.path) / "shop-train.tfrecord-00000-of-00001")
    assert "record 5" in run("verify", dataset.path).stderr


def test_dataset_that_tfds_wrote_is_verified_and_shown(project):
    class ByTfds(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"x": np.int64, "y": tfds.features.ClassLabel(names=["a", "b"])}
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from ((n, {"x": 7, "y": "b"}) for n in range(9))

    ByTfds(data_dir=project.data_dir).download_and_prepare()
    folder = project.data_dir / "by_tfds/1.0.0"
    assert run("verify", folder).stdout == "OK: 9 examples in 1 shard.\n"
    assert json.loads(run("head", folder).stdout.splitlines()[0]) == {"x": 7, "y": "b"}
    assert "label of 2 classes" in run("inspect", folder).stdout
    flip_a_byte(Location(str(shard(folder, 0))))
    assert "record 5" in run("verify", folder).stderr
