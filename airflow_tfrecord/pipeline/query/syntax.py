"""What the text of a query says on its own: which tables and names it uses, and what it may not do."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.parameters import FRACTION, check_lists_after_in
from airflow_tfrecord.steps.database import Tree, dicts_in, is_unstable, names_in, nodes_in, syntax_of

SELECTS = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE")
_TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree")
_ORDERED_AGGREGATES = {
    *("list", "array_agg", "string_agg", "group_concat", "listagg", "variant_group_object"),
    *("first", "last", "any_value", "arbitrary"),
}
_ORDERED_WINDOWS = {"row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value", "fill"}
_WHOLE_PARTITION = ("UNBOUNDED_PRECEDING", "UNBOUNDED_FOLLOWING")
# These take no ORDER BY.
_INSTEAD = {
    "json_group_array": "to_json(list(x ORDER BY ...))",
    "json_group_object": "to_json(map(list(k ORDER BY k), list(v ORDER BY k)))",
    "variant_group_array": "list(x ORDER BY ...)",
    "reservoir_quantile": "quantile_disc()",
}
FOR_CHANCE = "Pass a time as a parameter. For a random order or share, use md5_number(key::VARCHAR)"


@dataclass(frozen=True)
class Statement:
    """One ``SELECT``, with DuckDB's syntax ``tree`` of it. As in SQL, names match in any letter case."""

    text: str
    tree: Tree

    @cached_property
    def paths(self) -> list[list[str]]:
        """The names that may lead to a column, such as a table's alias, a column and a field."""
        paths = [path for node in nodes_in(self.tree) if (path := names_in(node))]
        for node in dicts_in(self.tree):
            listed = ("using_columns", "exclude_list", "groups", "unpivot_names")
            paths += [[name] for field in listed for name in node.get(field, []) if isinstance(name, str)]
            paths += [[item["key"]] for item in node.get("replace_list", [])]
            # The star of a struct.
            paths += [[node["relation_name"], "*"]] if node.get("relation_name") else []
            renamed = [item["key"] for item in node.get("rename_list", [])]
            paths += [[item["column"]] for item in [*renamed, *node.get("qualified_exclude_list", [])]]
            # UNPIVOT lists its columns as values.
            entries = node.get("entries", [])
            paths += [[each["value"]] for each in dicts_in(entries) if isinstance(each.get("value"), str)]
        return paths

    @cached_property
    def parameters(self) -> list[Tree]:
        return [node for node in nodes_in(self.tree) if node["class"] == "PARAMETER"]

    @cached_property
    def joined_by(self) -> list[str]:
        """The columns that a ``USING`` names."""
        return [name for node in dicts_in(self.tree) for name in node.get("using_columns", [])]

    @property
    def unnamed(self) -> int | None:
        """The number of the first column of the result whose name DuckDB would make up."""
        select = self.tree
        while "select_list" not in select and "children" in select:
            select = select["children"][0]
        for number, item in enumerate(select.get("select_list", []), 1):
            is_starred = any(node["class"] == "STAR" for node in [item, *_own_nodes(item)])
            is_named = "alias" in item or "column_names" in item or item.get("function_name") == "unnest"
            if not (is_named or is_starred):
                return number
        return None

    @property
    def order(self) -> list[str]:
        """What a last ORDER BY that chooses no rows sorts by: a name, or nothing for anything else."""
        [modifier, *others] = self.tree.get("modifiers") or [{}]
        return [
            ""
            if each.get("type") == "DESCENDING"
            else each["expression"].get("column_names", [""])[-1].lower()
            for each in modifier.get("orders", [])
            if not others
        ]

    def aliases_of(self, table: str) -> set[str]:
        return {alias_of(node) for node in dicts_in(self.tree) if _is_table(node, table)}

    def mentions(self, name: str) -> bool:
        return name.lower() in self._mentioned

    def may_need(self, table: str, column: str) -> bool:
        """Tell, before the tables' columns are known, whether the result may depend on one."""
        return self.mentions(column) or table.lower() in self._tables_taken_whole

    def check(self, tables: Collection[str], parameters: Mapping[str, Any]) -> None:
        """Refuse what reaches beyond the tables, or could give another result for the same rows."""
        for problem in (problem for node in dicts_in(self.tree) for problem in _problems_in(node)):
            raise InvalidSpecError(f"The Query has {problem}.")
        own = {each["key"].lower() for node in dicts_in(self.tree) for each in node.get("map", [])}
        for node in (node for node in dicts_in(self.tree) if node.get("type") == "BASE_TABLE"):
            name = ".".join(node["qualified_name"]["path"])
            if name.lower() not in {*own, *map(str.lower, tables)}:
                close = "".join(f' Did you mean "{n}"?' for n in difflib.get_close_matches(name, tables, 1))
                names = ", ".join(f'"{each}"' for each in tables)
                raise InvalidSpecError(f'The Query has no table "{name}".{close} It sees only {names}.')
        for name in (name for name in tables if not self.aliases_of(name)):
            raise InvalidSpecError(f'The Query does not use its table "{name}". Leave it out.')
        self._check_parameters(parameters)

    def _check_parameters(self, parameters: Mapping[str, Any]) -> None:
        used = {node["identifier"] for node in self.parameters}
        for name in sorted(used ^ parameters.keys()):
            problem = "has no value for" if name in used else "does not use"
            raise InvalidSpecError(f"The Query {problem} the parameter ${name}.")
        check_lists_after_in(self.text, parameters)
        casts = [node["child"] for node in nodes_in(self.tree) if node["class"] == "CAST"]
        for name in (node["identifier"] for node in self.parameters if node not in casts):
            # A template gives a number as text, and beside an integer DuckDB would round that in silence.
            if isinstance(value := parameters[name], str) and FRACTION.fullmatch(value):
                raise InvalidSpecError(
                    f"The Query's parameter ${name} is text that spells a fraction. "
                    f"Write ${name}::DOUBLE or ${name}::VARCHAR."
                )

    @cached_property
    def _mentioned(self) -> set[str]:
        return {name.lower() for path in self.paths for name in path}

    @cached_property
    def _tables_taken_whole(self) -> set[str]:
        """Those whose columns may be used without their names, as by a star or a natural join."""
        exists = [n["subquery"]["node"] for n in nodes_in(self.tree) if n.get("subquery_type") == "EXISTS"]
        alone, found = {path[0].lower() for path in self.paths if not path[1:]}, set[str]()
        for select in (node for node in dicts_in(self.tree) if "from_table" in node):
            joined = list(_joined(select["from_table"]))
            stars = [node for node in _own_nodes(select) if node["class"] in ("STAR", "POSITIONAL_REFERENCE")]
            starred = {star.get("relation_name", "").lower() for star in stars if select not in exists}
            if any(node.get("ref_type") == "NATURAL" or node["type"] == "PIVOT" for node in joined):
                starred.add("")
            for table in (node for node in joined if node["type"] == "BASE_TABLE"):
                if (
                    {"", alias_of(table)} & starred
                    or alias_of(table) in alone
                    or "column_name_alias" in table
                ):
                    found.add(table["table_name"].lower())
        return found


@lru_cache(maxsize=64)
def parse(text: str) -> Statement:
    """Read what has to be one ``SELECT``."""
    parsed = syntax_of(text)
    if parsed["error"] and "Only SELECT" not in parsed["error_message"]:
        raise InvalidSpecError(f"The Query is not DuckDB's SQL: {parsed['error_message']}.")
    if len(parsed.get("statements", [])) != 1:
        hint = " A PIVOT has to list its values with IN (...)." * bool(re.search(r"(?i)\bpivot", text))
        raise InvalidSpecError(f"The Query has to be one SELECT.{hint}")
    return Statement(text, parsed["statements"][0]["node"])


def _problems_in(node: Tree) -> Iterator[str]:
    kind, modifiers = str(node.get("type")), {each["type"]: each for each in node.get("modifiers", [])}
    if (kind.endswith("_NODE") and kind not in SELECTS) or kind == "SHOW_REF":
        yield "a statement that is no SELECT"
    if kind == "TABLE_FUNCTION" and (name := node["function"]["function_name"]) not in _TABLE_FUNCTIONS:
        yield f"{name}(), but it sees only its tables. Give any other input as a source in tables"
    if "sample" in node:
        yield "a SAMPLE, which would take other rows each time. Give the source steps.Sample instead"
    if node.get("ref_type") == "POSITIONAL":
        yield "a POSITIONAL JOIN, but its tables have no order. Join them ON a column"
    if "ORDER_MODIFIER" not in modifiers:
        if any(name.startswith("LIMIT") for name in modifiers):
            yield "LIMIT or OFFSET without an order, which could take any rows. Write ORDER BY before it"
        if "distinct_on_targets" in modifiers.get("DISTINCT_MODIFIER", {}):
            yield "DISTINCT ON without an order, which could take any row. Add ORDER BY, to say which"
    if "class" in node and "function_name" in node:
        yield from _problems_of_call(node, node["function_name"].lower())


def _problems_of_call(call: Tree, name: str) -> Iterator[str]:
    if is_unstable(call):
        yield f"{name}(), which would give another result each time. {FOR_CHANCE}"
    if name == "typeof":
        yield "typeof(), but the types of its tables' columns are not settled while it runs"
    if name in _INSTEAD:
        yield f"{name}(), which could give another result each time. Write {_INSTEAD[name]}"
    if call["class"] != "WINDOW":
        if name in _ORDERED_AGGREGATES and "orders" not in call["order_bys"]:
            yield f"{name}() without an order, which could take any. Write {name}(x ORDER BY ...)"
    elif "orders" not in call:
        counts_rows = any(call[end].endswith("_ROWS") for end in ("start", "end"))
        if counts_rows or (name in _ORDERED_WINDOWS | _ORDERED_AGGREGATES and "arg_orders" not in call):
            yield f"{name}() over a window without an order. Write OVER (... ORDER BY ...)"


def _is_table(node: Tree, name: str) -> bool:
    return node.get("type") == "BASE_TABLE" and node["table_name"].lower() == name.lower()


def alias_of(table: Tree) -> str:
    """Return the name by which a query refers to a table."""
    return (table.get("alias") or table.get("table_name", "")).lower()


def _joined(node: Tree) -> Iterator[Tree]:
    yield node
    for side in ("left", "right", "source"):
        yield from _joined(node[side]) if side in node else ()


def _own_nodes(tree: Any) -> Iterator[Tree]:
    """Yield the expressions of a SELECT, but not those of the queries within it."""
    children = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    for child in (each for each in children if not (isinstance(each, dict) and each.get("type") in SELECTS)):
        yield from [child] * (isinstance(child, dict) and "class" in child)
        yield from _own_nodes(child)
