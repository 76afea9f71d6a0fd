"""
Following each column through DuckDB's bound plan of a query, in which every name and star is resolved.

That shows which columns the query needs, which it only passes on, and whether it respects the partitions:
that is, whether the results of all partitions together are the result for the whole tables.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from airflow_tfrecord.pipeline.query.columns import Column, Origin, Relation, conjuncts, value_of
from airflow_tfrecord.steps.database import Tree, dicts_in

_EQUAL, _NOT_DISTINCT = "COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM"
# DuckDB's name for the distinct values for which it evaluates a correlated subquery.
_CORRELATED = "__duckdb_delim_dedup"


class UnknownOperatorError(Exception):
    """The plan has an operator that cannot be followed."""


@dataclass(frozen=True)
class Lineage:
    """
    What a query does with its tables' columns.

    :param outputs: For each column of the result, the columns whose values it holds.
    :param used: Those whose values it looks at.
    :param crossings: What it does that could bring rows of different partitions together.
    """

    outputs: list[frozenset[Origin]]
    used: set[Origin]
    crossings: list[str]

    @property
    def needed(self) -> set[Origin]:
        return self.used.union(*self.outputs)


def trace(plan: Tree, partitioned: Collection[Origin], *, has_types: bool) -> Lineage:
    """Follow a plan whose tables are ``partitioned`` by some columns."""
    tracer = _Tracer(partitioned, has_types)
    rows = tracer.complete(plan)
    tracer.look_at(column for column in rows.columns if column.is_local)
    if partitioned and not rows.parts:
        tracer.crossings.append("a result whose rows come from none of the tables with that column")
    return Lineage([column.origins for column in rows.columns], tracer.used, tracer.crossings)


class _Tracer:
    """Has a method for each operator that it knows, named as DuckDB names that."""

    def __init__(self, partitioned: Collection[Origin], has_types: bool) -> None:
        self._partitioned, self._has_types = partitioned, has_types
        self._joins, self._named = count(), dict[int, Relation]()
        self.used, self.crossings = set[Origin](), list[str]()

    def complete(self, node: Tree) -> Relation:
        """Follow an operator whose rows have to be right as they are."""
        rows = self._follow(node)
        self._require(rows.parts < 2, "a join")
        return rows

    def look_at(self, columns: Iterable[Column]) -> None:
        for column in columns:
            self.used |= column.origins
            self._require(not column.is_local, "a NOT IN, or an IN outside WHERE, instead of an EXISTS")

    def _follow(self, node: Tree) -> Relation:
        kind = node["type"].lower()
        operator: Callable[[Tree], Relation] | None = getattr(self, f"_{kind}", None)
        if operator is None:
            raise UnknownOperatorError(kind.removeprefix("logical_").replace("_", " "))
        rows = operator(node)
        return replace(rows, columns=_picked(rows.columns, node.get("projection_map")))

    def _require(self, holds: bool, otherwise: str) -> None:
        self.crossings += [] if holds else [otherwise]

    def _read(self, expressions: object, rows: Relation) -> None:
        for node in dicts_in(expressions):
            if node.get("type") == "BOUND_REF":
                self.look_at([rows.columns[node["index"]]])
            elif node.get("type") == "BOUND_COLUMN_REF":
                self.look_at(rows.columns)

    def _values(self, expressions: Sequence[Tree], rows: Relation) -> list[Column]:
        self._read(expressions, rows)
        return [value_of(each, rows.columns, has_types=self._has_types) for each in expressions]

    def _group(self, by: Sequence[Tree], rows: Relation, what: str) -> None:
        self._require(any(each.is_key for each in self._values(by, rows)) or not rows.parts, what)

    def _logical_get(self, node: Tree) -> Relation:
        indexes = [each["index"] for each in node.get("column_indexes", [])]
        if table := node.get("function_data", {}).get("table"):
            origins = [(table, node["names"][i]) if i < len(node["names"]) else None for i in indexes]
            columns = [
                Column(frozenset(filter(None, [o])), 0 if o in self._partitioned else None) for o in origins
            ]
            return Relation(columns, any(table == name for name, _ in self._partitioned))
        rows = self.complete(node["children"][0]) if "children" in node else Relation([])
        self.look_at(rows.columns)
        passed = [rows.columns[index] for index in node.get("projected_input", [])]
        return Relation([Column()] * len(indexes) + passed, rows.parts)

    def _logical_dummy_scan(self, node: Tree) -> Relation:
        return Relation([Column()])

    def _logical_empty_result(self, node: Tree) -> Relation:
        return Relation([Column()] * len(node.get("return_types", [])))

    def _logical_expression_get(self, node: Tree) -> Relation:
        self._read(node["expressions"], rows := self.complete(node["children"][0]))
        return Relation([Column()] * len(node["expr_types"]), rows.parts)

    def _logical_projection(self, node: Tree) -> Relation:
        rows, columns = self._follow(child := node["children"][0]), list[Column]()
        for each in node["expressions"]:
            # DuckDB leaves the references below a table function unresolved.
            if each["type"] == "BOUND_COLUMN_REF" and child["type"] == "LOGICAL_CTE_REF":
                each = {"type": "BOUND_REF", "index": each["binding"].get("column_index", 0)}
            columns += (
                [rows.columns[each["index"]]] if each["type"] == "BOUND_REF" else self._values([each], rows)
            )
        return replace(rows, columns=columns)

    def _logical_unnest(self, node: Tree) -> Relation:
        rows = self._follow(node["children"][0])
        return replace(rows, columns=rows.columns + self._values(node["expressions"], rows))

    def _logical_filter(self, node: Tree) -> Relation:
        rows = self._follow(node["children"][0])
        for condition in conjuncts(node.get("expressions", [])):
            # Here NULL and FALSE come to the same.
            if not (condition["type"] == "BOUND_REF" and rows.columns[condition["index"]].is_local):
                self._read(condition, rows)
            if condition["type"] in (_EQUAL, _NOT_DISTINCT):
                rows = self._equating(rows, condition["type"], *self._values(condition["children"], rows))
        return rows

    def _equating(self, rows: Relation, comparison: str, one: Column, other: Column) -> Relation:
        if one.part is None or other.part is None:
            return rows
        are_keys = comparison == _EQUAL or (comparison == _NOT_DISTINCT and one.is_key and other.is_key)
        return rows.joining(one.part, other.part) if are_keys else rows

    def _logical_comparison_join(self, node: Tree) -> Relation:
        kind = node.get("join_type", "INNER")
        is_as_of = node["type"] == "LOGICAL_ASOF_JOIN"
        is_plain = kind == "INNER" and not is_as_of
        left, right = map(self._follow if is_plain else self.complete, node["children"])
        rows, width, comparisons = left.beside(right), len(left.columns), []
        self._read(node.get("condition"), rows)
        for condition in node.get("conditions", []):
            if "right" not in condition:
                self._read(condition, rows)
                continue
            [one] = self._values([condition["left"]], Relation(rows.columns[:width]))
            [other] = self._values([condition["right"]], Relation(rows.columns[width:]))
            before, rows = rows, self._equating(rows, condition["comparison"], one, other)
            comparisons += [condition["comparison"]] * (rows != before)
        # Whether a row has a match shows only where all of the other side's candidates are.
        are_matched = left.parts and right.parts and rows.parts == 1
        self._require(
            is_plain or bool(are_matched) or not right.parts or (kind == "RIGHT" and not is_as_of), "a join"
        )
        self._require(kind not in ("RIGHT", "FULL") or bool(are_matched) or not left.parts, "a join")
        number = next(self._joins)
        own, theirs = (
            [
                c.padded((number, is_left) if kind == "FULL" else None) if is_padded else c
                for c in _picked(some, picks)
            ]
            for is_left, is_padded, some, picks in (
                (True, kind in ("RIGHT", "FULL"), rows.columns[:width], node.get("left_projection_map")),
                (
                    False,
                    kind in ("LEFT", "SINGLE", "FULL"),
                    rows.columns[width:],
                    node.get("right_projection_map"),
                ),
            )
        )
        if kind in ("SEMI", "ANTI", "MARK"):
            theirs = [Column(is_local=_EQUAL in comparisons)] * (kind == "MARK")
        elif kind not in ("INNER", "LEFT", "RIGHT", "FULL", "SINGLE"):
            raise UnknownOperatorError(f"{kind.lower()} join")
        return Relation(own + theirs, rows.parts)

    _logical_asof_join = _logical_any_join = _logical_cross_product = _logical_comparison_join

    def _logical_aggregate_and_group_by(self, node: Tree) -> Relation:
        rows, groups = self.complete(node["children"][0]), node.get("groups", [])
        sets = node.get("grouping_sets") or [range(len(groups))]
        for indexes in sets:
            self._group([groups[index] for index in indexes], rows, "a group or an aggregate")
        keys = [
            c if all(n in s for s in sets) else c.padded() for n, c in enumerate(self._values(groups, rows))
        ]
        values = self._values(node.get("expressions", []), rows)
        return replace(rows, columns=keys + values + [Column()] * len(node.get("grouping_functions", [])))

    def _logical_window(self, node: Tree) -> Relation:
        rows = self.complete(node["children"][0])
        for window in node["expressions"]:
            # A query may not have such a window. DuckDB adds it to tell rows apart.
            if window["type"] != "WINDOW_ROW_NUMBER" or any(map(window.get, ("orders", "arg_orders"))):
                self._group(window.get("partitions", []), rows, "a window")
        return replace(rows, columns=rows.columns + self._values(node["expressions"], rows))

    def _logical_distinct(self, node: Tree) -> Relation:
        rows = self.complete(node["children"][0])
        self._read(node.get("order_by"), rows)
        self._group(node["distinct_targets"], rows, "a DISTINCT, or a UNION without ALL,")
        return rows

    def _logical_order_by(self, node: Tree) -> Relation:
        self._read(node["orders"], rows := self.complete(node["children"][0]))
        return replace(rows, columns=_picked(rows.columns, node.get("projections")))

    def _logical_limit(self, node: Tree) -> Relation:
        rows = self.complete(node["children"][0])
        self._read([node["limit_val"], node["offset_val"]], rows)
        self._require(not rows.parts, "a LIMIT")
        return rows

    def _logical_union(self, node: Tree) -> Relation:
        sides = list(map(self.complete, node["children"]))
        self._require(len({side.parts for side in sides}) == 1, "a UNION with rows of no partition")
        columns = []
        for alike in zip(*(side.columns for side in sides), strict=True):
            origins = [each.origins for each in alike]
            self.look_at(each for each in alike if each.is_local or len(set(origins)) > 1)
            part = None if any(each.part is None for each in alike) else 0
            merged = frozenset().union(*origins) if all(origins) else frozenset()
            columns.append(Column(merged, part, any(each.is_padded for each in alike)))
        return Relation(columns, max(side.parts for side in sides))

    def _logical_except(self, node: Tree) -> Relation:
        left, right = map(self.complete, node["children"])
        self.look_at(left.columns + right.columns)
        pairs = zip(left.columns, right.columns, strict=True)
        are_matched = any(own.is_key and (other.is_key or not right.parts) for own, other in pairs)
        self._require(are_matched or not (left.parts or right.parts), "an EXCEPT or an INTERSECT")
        return left

    _logical_intersect = _logical_except

    def _logical_materialized_cte(self, node: Tree) -> Relation:
        definition, query = node["children"]
        if node["ctename"].startswith(_CORRELATED) and "groups" in definition:
            # A worker has all of the values that its own rows ask for.
            values = self._values(definition["groups"], self.complete(definition["children"][0]))
            is_divided = any(each.is_key for each in values)
            rows = Relation(values, 1) if is_divided else Relation([Column(each.origins) for each in values])
        else:
            rows = self.complete(definition)
        self._named[node.get("table_index", 0)] = rows
        return self._follow(query)

    def _logical_cte_ref(self, node: Tree) -> Relation:
        return self._named[node.get("cte_index", 0)]

    def _logical_recursive_cte(self, node: Tree) -> Relation:
        self._named[node["table_index"]] = rows = Relation([Column()] * node["column_count"])
        for side in map(self.complete, node["children"]):
            self.look_at(side.columns)
            self._require(not side.parts, "a WITH RECURSIVE")
        return rows


def _picked(columns: list[Column], indexes: Sequence[int] | None) -> list[Column]:
    return [columns[index] for index in indexes] if indexes else columns
