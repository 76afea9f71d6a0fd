"""Doubts: input that is probably a mistake, but may be meant. It stops the build unless it is accepted."""

import re
from collections.abc import Container

from airflow_tfrecord.errors import BadInputError

DOUBTS = (
    "box_orientation",
    "class_folders",
    "disjoint_classes",
    "dotted_names",
    "dropped_lists",
    "minus_one_class",
    "mixed_zones",
    "partition_zone",
    "renamed_columns",
    "shared_files",
    "short_matches",
    "similar_classes",
    "split_names",
    "uneven_splits",
)


def raise_doubt(name: str, message: str, accepted: Container[str]) -> None:
    """Stop with a ``message`` that has the cause and the usual remedy, unless the user has said otherwise."""
    if name not in accepted:
        raise doubt(name, message)


def doubt(name: str, message: str) -> BadInputError:
    """Return the error for a doubt."""
    assert name in DOUBTS
    return BadInputError(f'{message} If it is meant, set accept=["{name}"], or give --accept {name}.')


def doubt_in(message: str) -> str | None:
    """Name the doubt that an error's message is about, if it is about one."""
    found = re.search(r'set accept=\["(\w+)"\], or give --accept \1\.', message)
    return found[1] if found and found[1] in DOUBTS else None
