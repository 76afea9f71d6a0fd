"""What ``Pack`` does to a batch before its rows are brought together: checking and trimming its lists."""

from collections.abc import Container, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.spec.doubts import raise_doubt
from airflow_tfrecord.steps.batch import Batch
from airflow_tfrecord.steps.chat import LOSS_MASK

# What is counted: the rows with tokens, and for each other column those in which it is as long as they.
_PACKED, _AS_LONG = "packed rows", "as long: "
# The columns that say what is trained on, each with the value that stands for "not".
_UNTRAINED = {LOSS_MASK: 0, "labels": -100}


def lists_to_pack(batch: Batch, columns: Sequence[str]) -> Batch:
    """Keep only some columns, whose lists have to be as long as each other, and no row of empty ones."""
    lists = {name: _lists(batch, name, is_tokens=name == columns[0]) for name in columns}
    lengths = arrays.list_lengths(lists[columns[0]])
    for name in (name for name, own in lists.items() if (arrays.list_lengths(own) != lengths).any()):
        raise InvalidValueError(f'column "{name}" is not as long as "{columns[0]}", with which it is packed')
    batch = batch.counting(_PACKED, int(np.count_nonzero(lengths)))
    for name in (name for name in batch.rows.stored.schema.names if name not in columns):
        other = arrays.plain(batch.rows.batch[name])
        if arrays.is_list(other.type) and pa.types.is_primitive(other.type.value_type):
            batch = batch.counting(
                _AS_LONG + name, int(np.count_nonzero(lengths[arrays.list_lengths(other) == lengths]))
            )
    return batch.select(lists).where(lengths > 0)


def within_length(batch: Batch, columns: Sequence[str], length: int, too_long: str) -> Batch:
    """Deal with the lists that no row can hold whole."""
    lengths = arrays.list_lengths(batch.rows.batch[columns[0]])
    if not (are_long := lengths > length).any():
        return batch
    if too_long == "error":
        raise InvalidValueError(
            f'column "{columns[0]}" has {lengths.max():,} tokens, and Pack\'s length is {length:,}. To go '
            "on, give Pack too_long=drop or too_long=truncate"
        )
    if too_long == "drop":
        batch = batch.counting(f"Pack dropped # lists of more than {length:,} tokens.", int(are_long.sum()))
        return batch.where(~are_long)
    batch = batch.counting(f"Pack cut # lists to {length:,} tokens.", int(are_long.sum()))
    batch = batch.select({name: pc.list_slice(batch.rows.batch[name], 0, length) for name in columns})
    if (name := next((name for name in _UNTRAINED if name in columns[1:]), None)) is None:
        return batch
    mask, is_trained = batch.rows.batch[name], ~are_long
    trained = mask.flatten().to_numpy(zero_copy_only=False) != _UNTRAINED[name]
    is_trained[pc.list_parent_indices(mask).to_numpy()[trained]] = True
    note = "Pack dropped # of those, as nothing to train on was left of them."
    return batch.counting(note, int(np.count_nonzero(~is_trained))).where(is_trained)


def check_nothing_lost(counts: Mapping[str, int], columns: Sequence[str], accepted: Container[str]) -> None:
    """Stop for a list that has a value for each token of every row, and that is not packed with them."""
    alike = (name for name, count in counts.items() if name.startswith(_AS_LONG) and count == counts[_PACKED])
    if lost := [name.removeprefix(_AS_LONG) for name in alike]:
        raise_doubt(
            "dropped_lists",
            f'"{lost[0]}" has a value for each token, and Pack would drop it. Pack it too, as in '
            f"Pack({[*columns, *lost]}), or leave it out with a Select before.",
            accepted,
        )


def _lists(batch: Batch, column: str, *, is_tokens: bool) -> pa.Array:
    batch.as_read("Pack", column)
    lists = arrays.plain(batch.typed([column]).column(0))
    if lists.null_count:
        raise InvalidValueError(f'column "{column}" has no list for Pack')
    items = lists.flatten() if arrays.is_list(lists.type) else None
    is_weight = items is not None and (pa.types.is_floating(items.type) or pa.types.is_boolean(items.type))
    if items is None or not (
        pa.types.is_integer(items.type) or items.null_count == len(items) or (is_weight and not is_tokens)
    ):
        raise BadInputError(
            f'Pack: column "{column}" of {batch.unit.path} is {lists.type}, not a list of integers. '
            "Text has to go through Tokenize first."
        )
    if items.null_count:
        raise InvalidValueError(f'column "{column}" has a null inside a list')
    try:
        items = items if items.type == pa.int32() or (is_weight and len(items)) else items.cast(pa.int64())
    except pa.ArrowInvalid:
        raise InvalidValueError(f'column "{column}" has a number that is not an int64') from None
    return arrays.as_lists(items, arrays.list_lengths(lists))
