"""From a batch of rows to serialized Examples, named and nested as TFDS expects them."""

import math
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa

from airflow_tfrecord.records import dictionary
from airflow_tfrecord.records.binary import Offsets, offsets_for
from airflow_tfrecord.records.example import encode_examples, encode_feature_lists
from airflow_tfrecord.records.pieces import Payloads
from airflow_tfrecord.records.stacking import is_wide, stacked
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.conform import conform
from airflow_tfrecord.schema.findings import Findings
from airflow_tfrecord.schema.invalid import find_invalid_rows, invalid_reason
from airflow_tfrecord.schema.layout import Group, Leaf, Node, Repeated, leaves, nested
from airflow_tfrecord.schema.spelling import Spelling


def conform_column(
    batch: pa.RecordBatch, name: str, node: Node, rows: slice = slice(None), findings: Findings | None = None
) -> pa.Array:
    """Fit some rows of one column to its layout. A column that the batch lacks is all missing."""
    if (index := batch.schema.get_field_index(name)) < 0:
        return conform(pa.nulls(batch.num_rows)[rows], node, Spelling(), name)
    return conform(batch.column(index)[rows], node, Spelling.of(batch.schema.field(index)), name, findings)


def conform_batch(
    batch: pa.RecordBatch, layout: Group, findings: Findings | None = None
) -> dict[str, pa.Array]:
    """Fit every column to its layout, or raise InvalidValueError. Text that fits keeps its dictionary."""
    found = Findings()
    alike = _conform_alike(batch, layout) if is_wide(len(layout.fields), batch.num_rows) else {}

    def fitted(name: str, node: Node) -> pa.Array:
        if _keeps_dictionary(batch, name, node):
            return dictionary.as_bytes(batch[name])
        return conform_column(batch, name, node, findings=found)

    columns = {
        name: alike[name] if name in alike else fitted(name, node) for name, node in layout.fields.items()
    }
    # Only now, as a batch with a bad row is fitted again without it.
    if findings is not None:
        findings += found
    return columns


def _conform_alike(batch: pa.RecordBatch, layout: Group) -> dict[str, pa.Array]:
    """Fit the columns of plain scalars, a stack at a time."""
    spellings = {field.name: Spelling.of(field) for field in batch.schema}
    plain = {
        name: column
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
        if isinstance(leaf := layout.fields.get(name), Leaf) and not leaf.shape and leaf.type != "image"
        if type(column.type) is pa.DataType
    }
    return dict(
        stacked(
            plain,
            lambda name: (layout.fields[name], spellings[name]),
            lambda names, values: conform(values, layout.fields[names[0]], spellings[names[0]], names[0]),
        )
    )


def _keeps_dictionary(batch: pa.RecordBatch, name: str, node: Node) -> bool:
    if not isinstance(node, Leaf) or node.type != "text" or node.shape or node.encoding != "none":
        return False
    index = batch.schema.get_field_index(name)
    if index < 0 or not dictionary.is_worth_keeping(batch[index]):
        return False
    return batch[index].null_count == 0 or (node.optional and node.fill is None)


def encode_rows(
    fitted: Mapping[str, pa.Array], layout: Group, count: int, feature_lists: Container[str] = ()
) -> Payloads:
    """Serialize every row of fitted columns, as a SequenceExample if there are ``feature_lists``."""
    columns: dict[str, pa.Array] = {}
    lists: dict[str, pa.Array] = {}
    for name, node in layout.fields.items():
        if name in feature_lists:
            lists.update(_steps(fitted[name], node, name))
        else:
            columns.update(_flatten(fitted[name], node, name, []))
    examples = encode_examples(columns, count)
    return examples.followed_by(encode_feature_lists(lists)) if lists else examples


def is_feature_list(node: Node) -> bool:
    """Tell whether a column is a list whose items each fit into one feature, or a struct of such."""
    if isinstance(node, Leaf):
        return bool(node.shape) and None not in node.shape[1:] and node.encoding == "none"
    if isinstance(node, Group):
        return all(map(is_feature_list, node.fields.values()))
    return all(len(lists) + bool(leaf.shape) <= 2 or len(lists) == 1 for _, leaf, lists in leaves(node))


def _steps(array: pa.Array, node: Node, path: str) -> Iterator[tuple[str, pa.Array]]:
    """Yield the feature lists below a node, each as a list of steps for every row."""
    if isinstance(node, Group):
        for name, child in node.fields.items():
            yield from _steps(array.field(name), child, nested(path, name))
    elif isinstance(node, Repeated):
        for name, steps in _flatten(array.flatten(), node.item, path, []):
            yield name, arrays.as_lists(steps, arrays.list_lengths(array))
    else:
        width, values = math.prod(filter(None, node.shape[1:])), array.flatten()
        steps = arrays.as_lists(values, np.full(len(values) // width, width))
        yield path, arrays.as_lists(steps, arrays.list_lengths(array) // width)


def invalid_rows_in(batch: pa.RecordBatch, layout: Group) -> Iterator[tuple[int, str]]:
    """Yield the index of each row that does not fit the layout, once, with the reason."""
    seen = set()
    for name, node in layout.fields.items():

        def attempt(start: int, stop: int, name: str = name, node: Node = node) -> pa.Array:
            return conform_column(batch, name, node, slice(start, stop))

        for index, problem in find_invalid_rows(attempt, 0, batch.num_rows):
            if index not in seen:
                seen.add(index)
                value = None
                with suppress(KeyError, ValueError, OverflowError):
                    [value] = arrays.python_values(batch.column(name)[index : index + 1])
                yield index, invalid_reason(None if isinstance(value, bytes) else value, name, problem)


def _flatten(array: pa.Array, node: Node, path: str, levels: list[Offsets]) -> Iterator[tuple[str, pa.Array]]:
    """Yield the Example's features below a node. ``levels`` are the offsets of the lists around it."""
    if isinstance(node, Group):
        for name, child in node.fields.items():
            yield from _flatten(array.field(name), child, nested(path, name), levels)
    elif isinstance(node, Repeated):
        yield from _flatten(
            array.flatten(), node.item, path, [*levels, offsets_for(arrays.list_lengths(array))]
        )
    elif not levels:
        yield path, array
    else:
        rows = levels[0]
        for depth, level in enumerate(levels[1:]):
            yield f"{path}/ragged_row_lengths_{depth}", pa.LargeListArray.from_arrays(rows, np.diff(level))
            rows = level[rows]
        if node.shape and node.encoding == "none":
            rows, array = offsets_for(arrays.list_lengths(array))[rows], array.flatten()
        yield f"{path}/ragged_flat_values" if levels[1:] else path, pa.LargeListArray.from_arrays(rows, array)
