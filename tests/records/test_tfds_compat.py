"""If one of these fails after an upgrade of TFDS, mend records/tfds_compat.py before you raise its cap."""

import tensorflow as tf
import tensorflow_datasets as tfds

from airflow_tfrecord.records import tfds_compat


def test_label_tells_declared_names_from_made_up_ones():
    assert tfds_compat.declared_names(tfds.features.ClassLabel(names=["0", "1"])) == ("0", "1")
    assert tfds_compat.declared_names(tfds.features.ClassLabel(num_classes=2)) == ()


def test_dict_of_lists_is_a_sequence_of_dicts():
    assert tfds_compat.as_items({"a": [1, 2], "b": {"c": [3, 4]}}) == [
        {"a": 1, "b": {"c": 3}},
        {"a": 2, "b": {"c": 4}},
    ]


def test_its_copy_of_the_example_proto_reads_tensorflows():
    example = tf.train.Example(features={"feature": {"x": {"int64_list": {"value": [7]}}}})
    parsed = tfds_compat.SequenceExample.FromString(example.SerializeToString())
    assert parsed.context.feature["x"].int64_list.value == [7]


def test_dataset_info_has_the_fields_that_are_written():
    written = {"name", "version", "config_name", "description", "file_format", "disable_shuffling", "splits"}
    assert written <= set(tfds_compat.DatasetInfo.DESCRIPTOR.fields_by_name)
    assert {"shard_lengths", "num_bytes", "filepath_template"} <= set(
        tfds_compat.SplitInfo.DESCRIPTOR.fields_by_name
    )
