"""The settings with which a build can go on, when a row does not fit an earlier type."""

import json
from collections.abc import Sequence
from functools import partial

from airflow_tfrecord.schema.inference.keeping import PAST_FLOAT32, KeptType
from airflow_tfrecord.schema.layout import (
    TIME_UNITS,
    Leaf,
    Node,
    Repeated,
    leaves,
)
from airflow_tfrecord.spec.shared import SHORT_NAMES

_MOST_LISTED_CLASSES = 100


def ways_on(path: str, kept: KeptType, *, is_gap: bool) -> str:
    """Give the setting for each thing that the user may mean."""
    was, wanted, declare = _only_leaf(kept.kept), _only_leaf(kept.wanted), partial(_declaration, path)
    if is_gap and (ways := _ways_with_gaps(path, kept.kept, wanted)):
        return ways
    if was and kept.values:
        return _ways_with_classes(path, was, kept.values)
    if kept.signs and kept.signs <= PAST_FLOAT32:
        return (
            f"To keep the numbers exact, declare {declare('float64')}, or to round them {declare('float32')}."
        )
    # A short name changes the type of the values, and says nothing new if only the lists around them differ.
    is_named = (
        wanted
        and wanted.type in SHORT_NAMES
        and {leaf.type for _, leaf, _ in leaves(kept.kept)} != {wanted.type}
    )
    if wanted and is_named:
        ways = f"To change the type, declare {declare(wanted.type)}."
    else:
        connector = _connector(kept.wanted) or "..."
        ways = f"To change the type, declare the connector features={{{json.dumps(path)}: {connector}}}."
    if not (was and is_named and kept.kept == was and kept.wanted == wanted and was.type in SHORT_NAMES):
        return ways
    return (
        f"{ways} To convert the values, declare {declare(was.type)}. Then max_bad_records lets you drop any "
        "row that cannot be converted."
    )


def _ways_with_gaps(path: str, kept: Node, wanted: Leaf | None) -> str | None:
    single = {name: leaf for name, leaf, lists in leaves(kept, path) if not lists and not leaf.shape}
    whole = {
        n: leaf.type
        for n, leaf in single.items()
        if (leaf.is_integer or leaf.type == "bool") and not leaf.optional
    }
    if not whole:
        return None
    fill = ", ".join(f"{json.dumps(name)}: {False if kind == 'bool' else 0}" for name, kind in whole.items())
    ways = f"To store a value in the gaps, set fill={{{fill}}}."
    if path not in whole:
        return ways
    floats = _declaration(path, wanted.gaps_as if wanted and wanted.gaps_as else "float32")
    as_before = f", or {_declaration(path, 'int64')} for -2**63" * (whole[path] == "int64")
    return f"{ways} Or declare {floats} for NaN there{as_before}."


def _ways_with_classes(path: str, label: Leaf, values: set[str]) -> str:
    def pinned(*lists: Sequence[object]) -> str:
        return f"features={{{json.dumps(path)}: [{', '.join(map(_listed, lists))}]}}"

    known = label.names or range(label.num_classes)
    ways = f"If it has new classes, declare {pinned(known, sorted(values))}."
    if label.names:
        return f"If the numbers are ids, declare {pinned(known)}. {ways}"
    if "-1" not in values:
        return ways
    connector = f"tfds.features.ClassLabel(num_classes={label.num_classes})"
    return f"If -1 means no label, declare features={{{json.dumps(path)}: {connector}}}. {ways}"


def _connector(node: Node | None) -> str | None:
    """Write the connector of a type, if that is short."""
    if isinstance(node, Repeated):
        item = _connector(node.item)
        return item and f"tfds.features.Sequence({item})"
    if not isinstance(node, Leaf) or node.optional or node.encoding != "none":
        return None
    if node.type == "image":
        return f"tfds.features.Image(shape={node.image_shape}, dtype=np.{node.image_dtype})"
    if node.type == "label":
        classes = f"names=[{_listed(node.names)}]" if node.names else f"num_classes={node.num_classes}"
        return f"tfds.features.ClassLabel({classes})"
    dtype = {"text": "str_", "bytes": "str_", "bool": "bool_", **dict.fromkeys(TIME_UNITS, "int64")}.get(
        node.type, node.type
    )
    return f"tfds.features.Tensor(shape={node.shape}, dtype=np.{dtype})"


def _only_leaf(node: Node | None) -> Leaf | None:
    """Return the type of a column's values, unless they are structs."""
    return _only_leaf(node.item) if isinstance(node, Repeated) else node if isinstance(node, Leaf) else None


def _listed(classes: Sequence[object]) -> str:
    shown = [json.dumps(str(each), ensure_ascii=False) for each in classes[:_MOST_LISTED_CLASSES]]
    return ", ".join([*shown, *["..."] * (len(classes) > _MOST_LISTED_CLASSES)])


def _declaration(path: str, value: str) -> str:
    return f"features={json.dumps({path: value}, ensure_ascii=False)}"
