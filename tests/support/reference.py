"""TFDS's own plain writer, to compare with."""

import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core import example_serializer, file_adapters, naming, writer
from tensorflow_datasets.core.utils import shard_utils


def parsed_shard(path):
    """Read a shard with TensorFlow's reader, which checks every checksum."""
    return [tf.train.Example.FromString(record) for record in tf.compat.v1.io.tf_record_iterator(str(path))]


def assert_same_as_tfds(
    dataset, examples, folder, *, features=None, num_shards=None, shuffle=True, split="train"
):
    """Write the examples with TFDS, and compare order, values, shard lengths, bytes and file names."""
    features = features or tfds.builder_from_directory(dataset.path).info.features
    folder.mkdir(parents=True)
    template = naming.ShardedFileTemplate(
        data_dir=folder, dataset_name=dataset.name, split=split, filetype_suffix="tfrecord"
    )
    reference = writer.Writer(
        serializer=example_serializer.ExampleSerializer(features.get_serialized_info()),
        filename_template=template,
        hash_salt=split,
        disable_shuffling=not shuffle,
        example_writer=writer.ExampleWriter(file_adapters.FileFormat.TFRECORD),
        shard_config=shard_utils.ShardConfig(num_shards=num_shards),
    )
    for key, example in examples:
        reference.write(key, features.encode_example(example))
    shard_lengths, num_bytes = reference.finalize()

    info = dataset.splits[split]
    assert (info.shard_lengths, info.num_bytes) == (shard_lengths, num_bytes)
    names = sorted(path.name for path in folder.iterdir())
    assert names == sorted(path.name for path in type(folder)(dataset.path).glob(f"*-{split}.tfrecord-*"))
    for name in names:
        ours, theirs = parsed_shard(f"{dataset.path}/{name}"), parsed_shard(folder / name)
        # As bytes, because NaN does not equal itself.
        assert [e.SerializeToString(deterministic=True) for e in ours] == [
            e.SerializeToString(deterministic=True) for e in theirs
        ]
