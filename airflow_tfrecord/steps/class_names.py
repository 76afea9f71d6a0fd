"""In an expression, a label is its id. Where it is compared with text, it is the name of its class."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from airflow_tfrecord.schema.class_names import with_class_names
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.steps.batch import Batch
from airflow_tfrecord.steps.database import Tree, nodes_in

# These take a number beside text, and compare nothing.
_JOIN_TEXT = ("||", "concat", "concat_ws", "format", "printf")


def compared_by_name(
    tree: Tree, batch: Batch, parameters: Mapping[str, Any]
) -> tuple[Tree, dict[str, pa.Array]]:
    """Return a syntax tree in which such labels are new columns, and those columns."""
    labels = {path: info.class_names for path, info in batch.columns.items() if info.class_names}
    if not labels:
        return tree, {}

    def path_of(node: Tree) -> str:
        column, *fields = node.get("column_names", [""])
        return "/".join([batch.find(column) or "", *fields])

    def asks_for_name(node: Tree, names: tuple[str, ...]) -> bool:
        if path_of(node) in labels:
            return labels[path_of(node)] != names
        # A template gives an id as text.
        has_name = any(text in names or not text.lstrip("-").isdecimal() for text in _texts(node, parameters))
        return has_name or batch.types.get(path_of(node)) == Leaf("text")

    tree, columns = copy.deepcopy(tree), {}
    for operands in map(_operands, nodes_in(tree)):
        found = {index: path for index, node in enumerate(operands) if (path := path_of(node)) in labels}
        if any(asks_for_name(node, labels[path]) for path in found.values() for node in operands):
            for index, path in found.items():
                column = batch.find(operands[index]["column_names"][0]) or ""
                operands[index]["column_names"][0] = name = f"{path} (by name)"
                columns[name] = with_class_names(batch.typed([column]), {path: labels[path]}).column(0)
    return tree, columns


def _operands(node: Tree) -> list[Tree]:
    if node.get("function_name") in _JOIN_TEXT:
        return []
    arguments = [argument["expression"] for argument in node.get("arguments", [])]
    operands = [*filter(None, map(node.get, ("left", "right"))), *node.get("children", []), *arguments]
    return list(map(_within_text, operands))


def _within_text(node: Tree) -> Tree:
    """Look through what only makes text of a value, or respells that."""
    if node.get("function_name") in ("lower", "upper"):
        return _operands(node)[0]
    return _within_text(node["child"]) if node.get("type_expr", {}).get("type_name") == "VARCHAR" else node


def _texts(node: Tree, parameters: Mapping[str, Any]) -> Iterator[str]:
    """Yield the text that a literal, a parameter or a list of those has."""
    if node["class"] == "PARAMETER":
        value = parameters[node["identifier"]]
        yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))
    elif node.get("literal", {}).get("kind") == "STRING":
        yield node["literal"].get("text", "")
    elif node.get("function_name") == "list_value":
        yield from (text for item in _operands(node) for text in _texts(item, parameters))
