"""A few examples of a split, as short text and small pictures."""

import base64
import io
import json
from itertools import islice
from typing import Any, NamedTuple

from PIL import Image

from airflow_tfrecord.catalog.examples import read_examples
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.schema.layout import Group, Leaf, Node, Repeated
from airflow_tfrecord.spec.limits import MAX_IMAGE_PIXELS
from airflow_tfrecord.statistics.display import number, shortened

_EXAMPLES, _PICTURES_IN_A_CELL, _LONGEST_CELL = 6, 3, 120
_THUMBNAIL = (160, 160)


class Cell(NamedTuple):
    """A value. ``pictures`` are data URLs, and ``text`` is None for a missing one."""

    text: str | None
    pictures: tuple[str, ...] = ()


def sample_rows(version: Version, split: str) -> list[dict[str, Cell]]:
    """Read the first examples."""
    layout = version.layout
    # An ArrayRecord file in a bucket would have to be fetched whole.
    if not isinstance(layout, Group) or (
        version.info.file_format == "array_record" and not version.folder.is_local
    ):
        return []
    examples = islice(read_examples(version, split), _EXAMPLES)
    return [
        {name: _cell(example[name], node) for name, node in layout.fields.items()} for example in examples
    ]


def _cell(value: Any, node: Node) -> Cell:
    leaf = node.item if isinstance(node, Repeated) else node
    if value is None:
        return Cell(None)
    if isinstance(leaf, Leaf) and leaf.type == "image":
        images = value[:_PICTURES_IN_A_CELL] if isinstance(node, Repeated) else [value]
        pictures = tuple(filter(None, map(_thumbnail, images)))
        return Cell("" if pictures or not images else "Cannot be shown", pictures)
    if isinstance(node, Leaf) and node.type == "timestamp" and not node.shape:
        return Cell(number(value, "timestamp"))
    return Cell(
        shortened(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _LONGEST_CELL)
    )


def _thumbnail(stored: Any) -> str | None:
    """Draw an image anew, so that none of the data's own bytes reach the browser."""
    data = base64.b64decode(stored["base64"]) if isinstance(stored, dict) else str(stored).encode()
    try:
        with Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "GIF", "BMP", "WEBP"]) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                return None
            image.draft("RGB", _THUMBNAIL)
            small = (image.point(lambda value: value / 256) if image.mode == "I;16" else image).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    small.thumbnail(_THUMBNAIL)
    small.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
