"""The type of each node, which follows from its operation and the types of its inputs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema import layout

FLOATS = ("float32", "float64")
NUMBERS = ("bool", "int64", *FLOATS)
STRINGS = ("text", "bytes")
TOKENS = ("bool", "int64", *STRINGS)
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
LOGICAL = ("logical_and", "logical_or", "logical_not")
INEXACT = ("divide", "power", "sqrt", "log", "log1p", "exp", "sigmoid")
ACCUMULATORS = ("counts", "sums", "extremes", "summary", "combine", "gather_all")
# The range of the integers that a transform computes is not known beforehand.
_GAPS_AS = {"bool": "float32", "int64": "float64", "float32": "float32", "float64": "float64"}


class Kind(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    A type.

    :param dtype: One of ``NUMBERS`` or ``STRINGS``, or a description of what can only be passed through.
    :param shape: Of a column's value in one row, where ``(None,)`` is a list. Of a constant, its whole shape.
    :param narrow: Whether it is a float64 only to keep integers exact on the way, and stored as float32.
    """

    dtype: str
    shape: tuple[int | None, ...] = ()
    is_column: bool = True
    optional: bool = False
    narrow: bool = False

    def __str__(self) -> str:
        return f"{'a list of ' * bool(self.shape)}{self.dtype}"

    @property
    def stored_dtype(self) -> str:
        return "float32" if self.narrow else self.dtype

    @property
    def size(self) -> int:
        return math.prod(filter(None, self.shape))

    @classmethod
    def of(cls, node: layout.Node) -> "Kind":
        """Return the type of an input column."""
        leaf = node.item if isinstance(node, layout.Repeated) else node
        if isinstance(leaf, layout.Leaf) and leaf.type not in ("image", "uint64") and leaf.encoding != "zlib":
            shape = (None, *leaf.shape) if leaf is not node else leaf.shape
            dtype = {"float16": "float32"}.get(leaf.type, leaf.type)
            if (len(shape) < 2 or None not in shape) and not (shape and leaf.optional):
                return cls(dtype if dtype in (*NUMBERS, *STRINGS) else "int64", shape, optional=leaf.optional)
        return cls(layout.describe(node))

    def as_layout(self) -> layout.Node:
        """Return how an output of this type is stored."""
        leaf = layout.Leaf(self.stored_dtype, encoding="bytes" if self.stored_dtype == "float64" else "none")
        if self.shape == (None,):
            return layout.Repeated(leaf)
        gaps_as = _GAPS_AS.get(self.stored_dtype, "") if self.optional and not self.shape else ""
        return replace(leaf, shape=self.shape, optional=self.optional, gaps_as=gaps_as)


def kind_of(op: str, params: Mapping[str, Any], inputs: Sequence[Kind]) -> Kind:
    """Return the type of an operation's result, or say why it cannot be applied."""
    if op in ("constant", "result"):
        return Kind(
            params["dtype"], tuple(params["shape"]), is_column=False, narrow=params.get("narrow", False)
        )
    if op == "analyze":
        return Kind("results", is_column=False)
    if op in ACCUMULATORS:
        if not all(kind.is_column for kind in inputs):
            raise InvalidSpecError(
                "An analyzer takes columns, and not constants or the results of analyzers."
            )
        require(inputs, (*NUMBERS, *STRINGS))
        return Kind("accumulator", is_column=False)
    if op in ("lookup", "take", "buckets", "hash", "position", "is_missing"):
        return _of_mapper(op, params, inputs)
    require(inputs, (*NUMBERS, *STRINGS))
    kind = _broadcast(inputs, _dtype_of(op, params, inputs))
    if kind.dtype in FLOATS and op != "cast":
        is_wide = any(each.dtype == "float64" and not each.narrow for each in inputs)
        if not is_wide and any(
            each.dtype in ("int64", "float64") and (each.is_column or each.narrow) for each in inputs
        ):
            kind = replace(kind, dtype="float64", narrow=True)
    return replace(kind, optional=inputs[1].optional) if op == "fill_missing" else kind


def require(inputs: Sequence[Kind], allowed: Sequence[str]) -> None:
    """Refuse inputs of other types."""
    for kind in inputs:
        if kind.dtype not in allowed:
            raise InvalidSpecError(f"This needs {' or '.join(allowed)}, and not {kind}.")


def _dtype_of(op: str, params: Mapping[str, Any], inputs: Sequence[Kind]) -> str:
    if op in LOGICAL:
        require(inputs, ["bool"])
        return "bool"
    if op == "cast":
        require(inputs, TOKENS if params["dtype"] in STRINGS else NUMBERS)
        return params["dtype"]
    if op == "where":
        require(inputs[:1], ["bool"])
    values = inputs[1:] if op == "where" else inputs
    if op in ("where", "fill_missing", "equal", "not_equal") and values[0].dtype in STRINGS:
        require(values, STRINGS)
        widest = "bytes" if any(kind.dtype == "bytes" for kind in values) else "text"
    else:
        require(values, NUMBERS)
        widest = max((kind.dtype for kind in values), key=NUMBERS.index)
    if op in COMPARISONS:
        return "bool"
    if op in ("where", "fill_missing"):
        return widest
    return max(widest, "float32" if op in INEXACT else "int64", key=NUMBERS.index)


def _of_mapper(op: str, params: Mapping[str, Any], inputs: Sequence[Kind]) -> Kind:
    x = inputs[0]
    require([x], {"lookup": STRINGS, "hash": STRINGS, "buckets": NUMBERS}.get(op, (*NUMBERS, *STRINGS)))
    if op == "is_missing":
        return Kind("bool", is_column=x.is_column)
    if any(kind.is_column for kind in inputs[1:2]):
        raise InvalidSpecError(
            "Boundaries and vocabularies are constants or the results of analyzers, and not columns."
        )
    require(inputs[1:2], STRINGS if op == "lookup" else NUMBERS)
    return _broadcast([x, *inputs[2:]], inputs[1].dtype if op == "take" else "int64")


def _broadcast(inputs: Sequence[Kind], dtype: str) -> Kind:
    columns = [kind for kind in inputs if kind.is_column]
    shapes = {kind.shape for kind in inputs if kind.shape}
    if not columns:
        if len({math.prod(filter(None, shape)) for shape in shapes if None not in shape} - {1}) > 1:
            raise InvalidSpecError(
                f"Values of the shapes {' and '.join(map(str, shapes))} cannot be combined."
            )
        return Kind(dtype, max(shapes, key=len, default=()), is_column=False)
    shape = next((kind.shape for kind in columns if kind.shape), ())
    for kind in inputs:
        is_open_constant = not kind.is_column and None in kind.shape
        if kind.shape and (kind.shape != shape or is_open_constant):
            raise InvalidSpecError(f"Values of the shapes {shape} and {kind.shape} cannot be combined.")
    optional = any(kind.optional for kind in inputs)
    if shape and optional:
        raise InvalidSpecError(
            "A list cannot hold missing values. Pass the optional column through fill_missing first."
        )
    return Kind(dtype, shape, optional=optional)
