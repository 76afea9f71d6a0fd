"""Telling the user what a reader gets for a value that an example lacks."""

from collections import defaultdict

from airflow_tfrecord.schema.layout import FLOATS, Leaf, Node, leaves

_MOST_NAMED = 20


def notes_on_missing(layout: Node) -> list[str]:
    """Name the optional features. A mean over one is nonsense, and nothing in its values says so."""
    names = defaultdict(list)
    for path, leaf, _ in leaves(layout):
        if leaf.optional:
            names[_read_as(leaf)].append(path)
    if not names:
        return []
    groups = ", ".join(f"{value} ({', '.join(_first(paths))})" for value, paths in names.items())
    # A label and an exact float are stored with their stand-in, and the others are left out.
    kept = " and ".join(sorted(names.keys() & {"-1", "NaN"}))
    return [
        f"Some features are optional. In tf.data a missing value reads as {groups}. In tfds.data_source and "
        f"RecordReader it is None{f', except for {kept}' if kept else ''}. Set fill to store a value instead."
    ]


def _read_as(leaf: Leaf) -> str:
    if leaf.encoding != "none":
        return "NaN"
    if leaf.type in FLOATS:
        return f"the lowest {leaf.type}"
    if leaf.type.startswith("uint"):
        return "0"
    others = {"label": "-1", "bool": "False", "text": 'b""', "bytes": 'b""'}
    return others.get(leaf.type, f"the lowest {leaf.type if leaf.is_integer else 'int64'}")


def _first(paths: list[str]) -> list[str]:
    return paths[:_MOST_NAMED] + [f"{len(paths) - _MOST_NAMED:,} more"] * (len(paths) > _MOST_NAMED)
