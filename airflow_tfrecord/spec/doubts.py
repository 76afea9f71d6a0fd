"""Doubts: input that is probably a mistake, but may be meant. It stops the build unless it is accepted."""

from collections.abc import Container

from airflow_tfrecord.errors import BadInputError

DOUBTS = (
    "box_orientation",
    "class_folders",
    "disjoint_classes",
    "minus_one_class",
    "mixed_zones",
    "renamed_columns",
    "shared_files",
    "similar_classes",
    "split_names",
    "uneven_splits",
)


def raise_doubt(name: str, message: str, accepted: Container[str]) -> None:
    """Stop with a ``message`` that has the cause and the usual remedy, unless the user has said otherwise."""
    assert name in DOUBTS
    if name not in accepted:
        raise BadInputError(f'{message} If it is meant, set accept=["{name}"], or give --accept {name}.')
