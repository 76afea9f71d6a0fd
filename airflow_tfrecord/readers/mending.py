"""Mending what TFDS's decoders give, such as the lowest float, or None, for one that an Example lacks."""

from collections.abc import Callable
from typing import Any

from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, Node


def mended(value: Any, node: Node, mend: Callable[[Any, Leaf], Any]) -> Any:
    """Pass each value of a decoded example that is in no list through a function."""
    if isinstance(node, Group) and isinstance(value, dict):
        return {n: mended(v, node.fields[n], mend) if n in node.fields else v for n, v in value.items()}
    return mend(value, node) if isinstance(node, Leaf) else value


def is_optional_float(leaf: Leaf) -> bool:
    """Tell whether an Example may lack it, and NaN can then stand for it."""
    return leaf.optional and leaf.type in FLOATS
