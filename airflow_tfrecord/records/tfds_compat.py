"""
All that rests on parts of TFDS that are not public. Importing this does not import TensorFlow.

``tests/records/test_tfds_compat.py`` has a test for each, and ``pyproject.toml`` holds TFDS at the minor
version that those have passed on.
"""

from typing import Any

from tensorflow_datasets.core import features
from tensorflow_datasets.core.proto import dataset_info_pb2
from tensorflow_datasets.proto import tf_example_pb2

# The protos of dataset_info.json, and TFDS's own copy of the Example's, which needs no TensorFlow.
DatasetInfo: Any = dataset_info_pb2.DatasetInfo
SplitInfo: Any = dataset_info_pb2.SplitInfo
SequenceExample: Any = tf_example_pb2.SequenceExample


def declared_names(label: Any) -> tuple[str, ...]:
    """Return the names that a ClassLabel was given. Its ``names`` makes some up when it has none."""
    return tuple(label._int2str or ())


def as_items(value: Any) -> list[Any]:
    """Return the items of a Sequence's value, which may also be a dict of lists."""
    return features.sequence_feature.transpose_dict_list(value)
