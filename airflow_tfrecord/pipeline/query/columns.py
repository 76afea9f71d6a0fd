"""What is known of the columns at one point of a query's plan, and how an expression passes that on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from airflow_tfrecord.steps.database import Tree

# A table, and one of its columns.
Origin = tuple[str, str]

# These give one of the values of their first argument.
_PICKING = {
    *("first", "last", "any_value", "arbitrary", "min", "max", "mode", "min_by", "max_by"),
    *("arg_min", "arg_max", "argmin", "argmax", "lag", "lead", "first_value", "last_value", "nth_value"),
}
_FINE_TIMES = {"TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"}


@dataclass(frozen=True)
class Column:
    """
    One column of an operator's rows.

    :param origins: The tables' columns whose values it holds, if it holds no others.
    :param part: If it is a partition column: of which part of the row, as ``Relation`` numbers them.
    :param is_padded: Whether it may also be NULL for want of a match, in a row of any partition.
    :param half: Then, if it is one side of a full join: that join's number, and which side.
    :param is_local: Whether it tells of a match, with a NULL or a FALSE that other partitions could change.
    """

    origins: frozenset[Origin] = frozenset()
    part: int | None = None
    is_padded: bool = False
    half: tuple[int, bool] | None = None
    is_local: bool = False

    @property
    def is_key(self) -> bool:
        """Whether all rows with one value in it are in one partition."""
        return self.part is not None and not self.is_padded

    def padded(self, half: tuple[int, bool] | None = None) -> "Column":
        return replace(self, is_padded=True, half=half if self.is_key else None)


@dataclass(frozen=True)
class Relation:
    """
    The rows that an operator gives.

    :param parts: Of how many partitioned rows each is made, not counting those that are known to be of one
        partition. With none, every worker has all of these rows. With several, the pairs that lie in
        different partitions are missing, which is right only if a later condition would drop them.
    """

    columns: list[Column]
    parts: int = 0

    def beside(self, other: "Relation") -> "Relation":
        """Pair each row with each of another's."""
        moved = (c if c.part is None else replace(c, part=c.part + self.parts) for c in other.columns)
        return Relation([*self.columns, *moved], self.parts + other.parts)

    def joining(self, one: int, other: int) -> "Relation":
        """Take two parts for one."""
        kept, gone = sorted((one, other))
        renumbered = [
            c if c.part is None or c.part < gone else replace(c, part=kept if c.part == gone else c.part - 1)
            for c in self.columns
        ]
        return self if one == other else Relation(renumbered, self.parts - 1)


def value_of(expression: Tree, columns: Sequence[Column], *, has_types: bool) -> Column:
    """Follow an expression. Unless the plan ``has_types`` for sure, any cast keeps a partition column."""
    if expression["type"] == "BOUND_REF":
        return columns[expression["index"]]
    children = expression.get("children", [])
    operands = [value_of(each, columns, has_types=has_types) for each in children]
    if expression["type"] == "OPERATOR_CAST":
        keeps = not has_types or _is_exact(_type_of(children[0]), expression["return_type"])
        return replace(operands[0], origins=frozenset(), is_local=False) if keeps else Column()
    if expression["type"] == "OPERATOR_COALESCE":
        return _coalesced(operands)
    name = expression.get("qname", {}).get("path", [expression["type"].removeprefix("WINDOW_")])[-1].lower()
    has_default = name in ("lag", "lead") and bool(children[2:]) and not _is_null(children[2])
    if name in _PICKING and not has_default and expression["return_type"] == _type_of(children[0]):
        return Column(operands[0].origins)
    return Column()


def conjuncts(expressions: Sequence[Tree]) -> Iterator[Tree]:
    """Yield the conditions that all have to hold."""
    for each in expressions:
        yield from conjuncts(each["children"]) if each["type"] == "CONJUNCTION_AND" else [each]


def _coalesced(operands: Sequence[Column]) -> Column:
    origins = [each.origins for each in operands]
    found = Column(frozenset().union(*origins) if all(origins) else frozenset())
    if len({each.part for each in operands}) > 1:
        return found
    halves = {each.half for each in operands if each.half}
    is_whole = any(each.is_key for each in operands) or any((n, not side) in halves for n, side in halves)
    return replace(found, part=operands[0].part, is_padded=not is_whole)


def _type_of(expression: Tree) -> Tree:
    return expression.get("return_type") or expression["value"]["type"]


def _is_null(expression: Tree) -> bool:
    is_cast = expression["type"] == "OPERATOR_CAST"
    return (
        _is_null(expression["children"][0]) if is_cast else expression.get("value", {}).get("is_null", False)
    )


def _is_exact(before: Tree, after: Tree) -> bool:
    """Tell whether values that a cast makes equal are in one partition, as ``tables.py`` divides them."""
    if before["id"] == "NULL" or before == after:
        return True
    if before["id"] == "DATE" or before["id"].startswith("TIMESTAMP"):
        return after["id"] in _FINE_TIMES
    own, new = _decimal_places(before), _decimal_places(after)
    if after["id"] == "DOUBLE":
        return own is not None or before["id"] == "FLOAT"
    return own is not None and new is not None and own <= new


def _decimal_places(kind: Tree) -> int | None:
    if kind["id"] == "DECIMAL":
        return kind["type_info"].get("scale", 0)
    return 0 if kind["id"].endswith(("INT", "INTEGER")) else None
