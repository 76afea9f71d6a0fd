"""A few examples of a split, as text and pictures."""

import base64
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from rich.filesize import decimal

from airflow_tfrecord.catalog.examples import read_examples
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.schema.connectors import box_format, parts_of
from airflow_tfrecord.schema.layout import TIME_UNITS, Group, Leaf, Node, Repeated, leaves, nested
from airflow_tfrecord.schema.privacy import PRIVATE, overlaps
from airflow_tfrecord.statistics import display
from airflow_tfrecord.ui.pictures import Box, Picture, thumbnail

MOST_CHARACTERS = 200_000
_EXAMPLES, _PICTURES_IN_A_CELL, _SHORT = 6, 3, 80
_MOST_BOXES = 200


class Cell(NamedTuple):
    """A value: its ``start``, which is None if it is missing, and the ``whole`` if there is more."""

    start: str | None
    whole: str = ""
    is_cut: bool = False
    pictures: Sequence[Picture] = ()


class _Value(NamedTuple):
    """A value within an example, and the class that stands beside it, if one does."""

    path: str
    leaf: Leaf
    value: Any
    label: str


def sample_rows(
    version: Version, split: str, features: Sequence[str], private: Collection[str]
) -> list[dict[str, Cell]]:
    """Read the first examples, and return the columns that hold some features."""
    layout = version.layout
    # An ArrayRecord file in a bucket would have to be fetched whole.
    if not isinstance(layout, Group) or (
        version.info.file_format == "array_record" and not version.folder.is_local
    ):
        return []
    formats = {path: found for path, part in parts_of(version.features) if (found := box_format(part))}
    columns = [c for c in layout.fields if any(f"{name}/".startswith(f"{c}/") for name in features)]
    # Pictures come first, so that they are seen without scrolling.
    columns.sort(key=lambda name: all(leaf.type != "image" for _, leaf, _ in leaves(layout.fields[name])))
    shown = Group({name: node for name, node in layout.fields.items() if not overlaps(name, private)})
    examples = islice(read_examples(version, split), _EXAMPLES)
    rows = (_row(example, shown, [c for c in columns if c in shown.fields], formats) for example in examples)
    return [{name: row.get(name, Cell(PRIVATE)) for name in columns} for row in rows]


def _row(example: Any, layout: Group, columns: list[str], formats: Mapping[str, str]) -> dict[str, Cell]:
    values = {name: list(_values(example[name], node, name)) for name, node in layout.fields.items()}
    everything = [each for own in values.values() for each in own]
    # Among several images, nothing says which of them a box belongs to.
    is_alone = sum(each.leaf.type == "image" and not each.leaf.is_mask for each in everything) == 1
    boxes = [each for each in everything if each.path in formats and is_alone][:_MOST_BOXES]
    row = {}
    for name in columns:
        images = [each for each in values[name] if each.leaf.type == "image"]
        pictures = [
            found if each.leaf.is_mask else found._replace(boxes=tuple(_placed(boxes, formats, found)))
            for each in images[:_PICTURES_IN_A_CELL]
            if (found := thumbnail(_bytes_of(each.value), is_mask=each.leaf.is_mask))
        ]
        node = layout.fields[name]
        cell = Cell("") if pictures and isinstance(node, Leaf) else _cell(_readable(example[name], node))
        row[name] = cell._replace(pictures=pictures)
    return row


def _values(value: Any, node: Node, path: str, label: str = "") -> Iterator[_Value]:
    if value is None:
        return
    if isinstance(node, Leaf):
        yield _Value(path, node, value, label)
    elif isinstance(node, Repeated):
        for item in value:
            yield from _values(item, node.item, path, label)
    else:
        labels = [value[n] for n, f in node.fields.items() if isinstance(f, Leaf) and f.type == "label"]
        label = next((str(each) for each in labels if each is not None), "")
        for name, field in node.fields.items():
            yield from _values(value[name], field, nested(path, name), label)


def _placed(boxes: list[_Value], formats: Mapping[str, str], picture: Picture) -> Iterator[Box]:
    for each in boxes:
        # What is not finite has come as text.
        if all(isinstance(corner, float) for corner in each.value):
            yield picture.box_at(each.value, formats[each.path], each.label)


def _readable(value: Any, node: Node) -> Any:
    """Put words in place of bytes, and of the numbers that stand for times."""
    if value is None:
        return None
    if isinstance(node, Group):
        return {name: _readable(value[name], field) for name, field in node.fields.items()}
    if isinstance(value, list):
        return [_readable(item, node.item if isinstance(node, Repeated) else node) for item in value]
    assert isinstance(node, Leaf)
    if node.type == "image" or isinstance(value, dict):
        return f"({'An image' if node.type == 'image' else 'Data'} of {decimal(len(_bytes_of(value)))})"
    if node.type == "float16" and isinstance(value, float):
        return float(display.exact(value, node.type))
    return display.exact(value, node.type) if node.type in TIME_UNITS else value


def _cell(value: Any) -> Cell:
    if value is None:
        return Cell(None)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) <= _SHORT and "\n" not in text:
        return Cell(text)
    whole = value if isinstance(value, str) else _indented(value)
    return Cell(display.shortened(text, _SHORT), whole[:MOST_CHARACTERS], len(whole) > MOST_CHARACTERS)


def _indented(value: Any, indent: str = "") -> str:
    """Write JSON with a line for each field and each inner list, but not for each of many numbers."""
    inner = f"{indent}  "
    if isinstance(value, dict):
        lines = [f"{inner}{_indented(name)}: {_indented(item, inner)}" for name, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        return "[\n" + ",\n".join(inner + _indented(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False)


def _bytes_of(stored: Any) -> bytes:
    return base64.b64decode(stored["base64"]) if isinstance(stored, dict) else str(stored).encode()
