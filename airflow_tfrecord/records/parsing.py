"""Reading one serialized Example."""

from typing import Any

from google.protobuf.message import DecodeError

from airflow_tfrecord.records.example_proto import SequenceExample


class NotAnExampleError(Exception):
    """A payload is something else. The message continues a sentence that starts with the record."""


def check_sequence_example(payload: bytes) -> None:
    """Refuse what is not a SequenceExample."""
    try:
        SequenceExample.FromString(payload)
    except DecodeError:
        raise NotAnExampleError("is not a tf.train.SequenceExample") from None


def features_of(payload: bytes) -> Any:
    """Return protobuf's map of the features."""
    try:
        # An Example is a SequenceExample without feature lists. Parsed as an Example, those would be lost.
        message = SequenceExample.FromString(payload)
    except DecodeError:
        raise NotAnExampleError("is not a tf.train.Example") from None
    if message.feature_lists.feature_list:
        raise NotAnExampleError("is a SequenceExample, which TFDS cannot read. Export it instead")
    return message.context.feature


def parse_example(payload: bytes) -> dict[str, list[Any]]:
    """Return the values of each feature."""
    return {
        name: getattr(feature, kind).value[:] if (kind := feature.WhichOneof("kind")) else []
        for name, feature in sorted(features_of(payload).items())
    }
