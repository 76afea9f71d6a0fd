"""Following a table's columns through the text of a query, to the names that they have in its result."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from airflow_tfrecord.pipeline.query.syntax import SELECTS, Statement, alias_of
from airflow_tfrecord.steps.database import Tree, dicts_in, names_in, nodes_in


def names_in_result(statement: Statement, table: str, column: str) -> list[str]:
    """Return the names under which the result may have a table's column as it is."""
    aliases = (node["alias"] for node in nodes_in(statement.tree) if "alias" in node)
    origin = (table.lower(), column.lower())
    names = {name.lower(): name for name in [column, *aliases]}
    return [name for own, name in names.items() if origin in _origins(statement.tree, own, {})]


def derivations(statement: Statement) -> list[tuple[str, str]]:
    """Return each name that an expression uses, with the name that it is given."""
    named = (node for node in nodes_in(statement.tree) if "alias" in node)
    pairs = [(n, each["alias"]) for each in named for node in nodes_in(each) for n in names_in(node) or ()]
    return pairs + [(name, path[-1]) for path in statement.paths for name in path[:-1] if path[-1] != "*"]


def loses_names(statement: Statement) -> bool:
    """Tell whether a column's values may get another name in a way that ``derivations`` does not show."""
    nodes = list(dicts_in(statement.tree))
    tables = {alias_of(n) for n in nodes if n.get("type") in ("BASE_TABLE", "SUBQUERY") and "class" not in n}
    listed = [item for node in nodes for item in node.get("select_list", [])]
    unions = (n["children"] for n in nodes if n.get("setop_type") == "UNION")
    return (
        any(not path[1:] and path[0].lower() in tables for path in statement.paths)
        or any(n.keys() & {"column_name_alias", "aliases", "rename_list", "pivots"} for n in nodes)
        or any(n.get("class") == "POSITIONAL_REFERENCE" for n in nodes)
        or any(n.get("function_name") == "unnest" and "alias" not in n for n in listed)
        or any(
            n.get("columns") or n not in listed or n.get("relation_name", "").lower() not in {"", *tables}
            for n in nodes
            if n.get("class") == "STAR"
        )
        or any(None in (own := list(map(_names_given, sides))) or len(set(own)) > 1 for sides in unions)
    )


def _origins(select: Tree, name: str, named: Mapping[str, Tree]) -> set[tuple[str, str]]:
    """Return the tables' columns that a SELECT may give under a name. ``named`` has the queries of WITH."""
    named = {**named, **{e["key"].lower(): e["value"] for e in select.get("cte_map", {}).get("map", [])}}
    if "from_table" not in select:
        return set().union(*(_origins(inner, name, named) for inner in _selects_in(select)))
    wanted = []
    for item in select["select_list"]:
        path = [part.lower() for part in item.get("column_names", [])]
        if item["class"] == "STAR":
            changed = [*item.get("exclude_list", []), *(e["key"] for e in item.get("replace_list", []))]
            wanted += [(item.get("relation_name", "").lower(), name)] * (name not in map(str.lower, changed))
        elif path and not path[2:] and item.get("alias", path[-1]).lower() == name:
            wanted.append((path[0] if path[1:] else "", path[-1]))
    found = set[tuple[str, str]]()
    for (relation, column), node in product(wanted, _giving(select["from_table"])):
        table = node.get("table_name", "").lower()
        if relation not in ("", node.get("alias", table).lower()):
            continue
        if table and table not in named:
            found.add((table, column))
        for inner in _selects_in(named.get(table, node)):
            found |= _origins(inner, column, {key: own for key, own in named.items() if key != table})
    return found


def _names_given(select: Tree) -> tuple[str, ...] | None:
    names = [
        item.get("alias") or item.get("column_names", [""])[-1] for item in select.get("select_list", [{}])
    ]
    return tuple(names) if all(names) else None


def _giving(node: Tree) -> Iterator[Tree]:
    """Yield the tables and subqueries whose columns a FROM gives."""
    if node["type"] != "JOIN":
        yield from _giving(node["source"]) if "source" in node else [node]
        return
    yield from _giving(node["left"])
    yield from () if node.get("join_type") in ("SEMI", "ANTI") else _giving(node["right"])


def _selects_in(tree: Any) -> Iterator[Tree]:
    """Yield the outermost queries within a node, but for those of its WITH."""
    own = [each for key, each in tree.items() if key != "cte_map"] if isinstance(tree, dict) else tree
    for child in (each for each in own if isinstance(each, dict | list)):
        yield from (
            [child] if isinstance(child, dict) and child.get("type") in SELECTS else _selects_in(child)
        )
