"""If one of these fails after an upgrade of TFDS, mend records/tfds_compat.py before you raise its cap."""

import tensorflow as tf
import tensorflow_datasets as tfds

from airflow_tfrecord.records import tfds_compat
from tests.support.builders import Pets


def test_label_tells_declared_names_from_made_up_ones():
    assert tfds_compat.declared_names(tfds.features.ClassLabel(names=["0", "1"])) == ("0", "1")
    assert tfds_compat.declared_names(tfds.features.ClassLabel(num_classes=2)) == ()


def test_dict_of_lists_is_a_sequence_of_dicts():
    assert tfds_compat.as_items({"a": [1, 2], "b": {"c": [3, 4]}}) == [
        {"a": 1, "b": {"c": 3}},
        {"a": 2, "b": {"c": 4}},
    ]


def test_dataset_info_has_the_fields_that_are_written():
    written = {"name", "version", "config_name", "description", "file_format", "disable_shuffling", "splits"}
    assert written <= set(tfds_compat.DatasetInfo.DESCRIPTOR.fields_by_name)
    assert {"shard_lengths", "num_bytes", "filepath_template"} <= set(
        tfds_compat.SplitInfo.DESCRIPTOR.fields_by_name
    )


def test_bucket_is_left_alone_only_for_a_while(monkeypatch):
    asked = []
    monkeypatch.setattr(tfds_compat.gcs_utils, "_is_gcs_disabled", False)
    monkeypatch.setattr(tfds_compat.gcs_utils, "exists", asked.append)
    with tfds_compat.without_its_bucket():
        Pets(data_dir="nowhere")
    assert asked == []
    Pets(data_dir="nowhere")
    assert len(asked) == 1


def test_builder_gives_its_download_manager_and_its_generators(tmp_path):
    builder = Pets(data_dir=tmp_path)
    downloads = tfds_compat.download_manager(builder, str(tmp_path), None)
    assert list(tfds_compat.split_generators(builder, downloads)) == ["train", "test"]


def test_audio_that_put_off_its_decoder_is_saved_and_decoded_as_any_other():
    with tfds_compat.audio_without_tensorflow():
        late = tfds.features.Audio(sample_rate=8000)
    assert late.to_json() == tfds.features.Audio(sample_rate=8000).to_json()
    assert late.decode_example(tf.constant([1, 2], tf.int64)).numpy().tolist() == [1, 2]
