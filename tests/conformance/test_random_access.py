"""ArrayRecord, Parquet and indexed TFRecord, read with TFDS and Grain."""

import pickle
import subprocess
import sys

import grain
import pytest
import tensorflow_datasets as tfds
from click.testing import CliRunner

from airflow_tfrecord import DatasetSpec, RecordReader, export, load_tf_dataset
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, StorageError
from airflow_tfrecord.records import files
from airflow_tfrecord.storage.location import Location
from tests.support.building import files_of, head
from tests.support.stages import flip_a_byte, use_budget

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def source(project):
    return project.parquet({"id": range(500), "text": [f"row {n}" * (n % 9) for n in range(500)]}, key="id")


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_tfds_and_grain_read_every_example_in_the_usual_order(project, source, monkeypatch, file_format):
    monkeypatch.setattr(files, "CHUNK_BYTES", 3000)
    expected = head(project.build(source, name="plain"))
    ids = [row["id"] for row in expected]
    dataset = project.build(source, version="1.0.0", num_shards=3, file_format=file_format)

    examples = tfds.data_source("shop", split="train", data_dir=project.data_dir)
    assert [example["id"] for example in grain.MapDataset.source(examples)] == ids
    assert f"shop-train.{file_format}-00002-of-00003" in files_of(dataset)
    assert [row["id"] for row in load_tf_dataset(dataset.path).as_numpy_iterator()] == ids
    assert head(dataset) == expected

    use_budget(monkeypatch, chunk_bytes=700)
    again = project.build(
        source, version="1.0.0", num_shards=3, file_format=file_format, data_dir=project.folder / "b"
    )
    assert files_of(again) == files_of(dataset)
    assert CliRunner().invoke(main, ["verify", dataset.path]).exit_code == 0
    flip_a_byte(Location(dataset.path) / f"shop-train.{file_format}-00001-of-00003")
    assert (
        "00001-of-00003" in CliRunner().invoke(main, ["verify", dataset.path], catch_exceptions=False).stderr
    )


def test_reader_serves_grain_from_any_store(project, source, site):
    dataset = project.build(source, num_shards=3, index=True, data_dir=site.root.url)
    expected = head(dataset)
    reader = RecordReader(dataset.path, decode=True)
    assert (len(reader), reader[-1]["id"]) == (500, expected[-1]["id"])
    reader = pickle.loads(pickle.dumps(reader))
    assert [row["id"] for row in grain.MapDataset.source(reader)[::37]] == [
        row["id"] for row in expected[::37]
    ]
    assert [row["id"] for row in load_tf_dataset(dataset.path).as_numpy_iterator()] == [
        row["id"] for row in expected
    ]
    with pytest.raises(IndexError):
        reader[500]


def test_reader_needs_no_tensorflow_and_notices_damage(project, source):
    info = export(source=source, output=project.folder / "out", index=True, num_shards=2)
    script = (
        "import sys; from airflow_tfrecord import RecordReader; "
        "reader = RecordReader(sys.argv[1], decode=True); "
        "print(reader[260]['id'], 'tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, info.path], text=True) == "260 False\n"
    opened = RecordReader(info.path)
    flip_a_byte(Location(info.files[1]))
    with pytest.raises(StorageError, match="has changed"):
        opened[499]
    with pytest.raises(CorruptDatasetError, match=r"00001-of-00002\.tfrecords: record"):
        list(RecordReader(info.path))
    with pytest.raises(InvalidSpecError, match="index=True"):
        RecordReader(project.build(source).path)


@pytest.mark.parametrize(
    "setting",
    [
        {"compression": "gzip"},
        {"feature_lists": ["x"]},
        {"prefix": "a"},
        {"file_format": "gzip"},
        {"filepath_template": "a/{x}"},
    ],
)
def test_what_tfds_cannot_read_points_to_export(source, setting):
    with pytest.raises(InvalidSpecError, match="use export"):
        DatasetSpec(name="shop", version="1.0.0", splits={"train": source}, **setting)
