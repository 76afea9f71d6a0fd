"""Symbolic columns, which record what is done to them."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NoReturn

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.transform.graph import Node
from airflow_tfrecord.transform.kinds import NUMBERS, STRINGS, Kind, kind_of


@dataclass
class Recording:
    """What one call of a transform has made. ``objects`` are the user's own analyzers, by node."""

    nodes: dict[str, Node] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    objects: dict[str, Any] = field(default_factory=dict)


class NeedsSchemaError(Exception):
    """The transform has asked what only the data can tell, so the check without data ends here."""


recording: ContextVar[Recording] = ContextVar("recording")


def _operator(op: str, *, reflected: bool = False) -> Callable[..., Column]:
    return lambda *operands: apply(op, *(operands[::-1] if reflected else operands))


@dataclass(frozen=True, eq=False)
class Column:
    """A column, or the result of an analyzer. It takes arithmetic, comparisons, ``&``, ``|`` and ``~``."""

    _id: str
    # None in the check that comes before any data is read.
    _kind: Kind | None

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", reflected=True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("abs"), _operator("logical_not")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    # NumPy then leaves arithmetic with its numbers to these methods.
    __array_ufunc__ = None

    def __repr__(self) -> str:
        return f"Column({self._kind or ''})"

    @property
    def dtype(self) -> str:
        """``bool``, ``int64``, ``float32``, ``float64``, ``text``, ``bytes``, or another kind of feature."""
        if self._kind is None:
            raise NeedsSchemaError
        return self._kind.stored_dtype

    def __bool__(self) -> NoReturn:
        raise InvalidSpecError('A column has no truth value. Use transform.where, and "&", "|" and "~".')

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InvalidSpecError("A column is symbolic, so only the functions of transform can take it.")


def record(node: Node, kind: Kind | None) -> Column:
    """Add a node to the graph that is being traced."""
    if (current := recording.get(None)) is None:
        raise InvalidSpecError(
            "This can be called only within the function that a spec has as its transform."
        )
    name = content_hash(node)[:16]
    current.nodes.setdefault(name, node)
    return Column(name, kind)


def apply(op: str, *operands: Any, **params: Any) -> Column:
    """Record an operation on columns and constants."""
    kinds = [each._kind for each in operands if isinstance(each, Column)]
    # A Python float takes the precision of the column beside it.
    dtypes = {kind.dtype for kind in kinds if kind and (kind.is_column or kind.dtype != "int64")}
    is_exact = (op == "buckets" or bool(dtypes & {"int64", "float64"})) and "float32" not in dtypes
    inputs = [as_column(each, "float64" if is_exact else "float32") for each in operands]
    known = [each._kind for each in inputs if each._kind]
    kind = kind_of(op, params, known) if len(known) == len(inputs) else None
    return record(Node(op, tuple(each._id for each in inputs), params), kind)


def as_column(value: Any, floats: str = "float32") -> Column:
    """Take a number, a string, or a list of those, as a constant."""
    if isinstance(value, Column):
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    shape, items = [], [value]
    while items and all(isinstance(item, list | tuple) and len(item) == len(items[0]) for item in items):
        shape.append(len(items[0]))
        items = [inner for item in items for inner in item]
    for dtype, types in (
        ("bool", bool),
        ("int64", Integral),
        (floats, Real),
        ("text", str),
        ("bytes", str | bytes),
    ):
        if all(isinstance(item, types) for item in items):
            # JSON has neither bytes nor NaN.
            spelled = [_spelled(item, dtype) for item in items]
            return apply("constant", dtype=dtype, shape=shape, values=spelled, narrow=dtype == "float64")
    raise InvalidSpecError(
        f"{value!r:.80} is not a column, a number, a string, or a list of numbers or strings."
    )


def _spelled(item: Any, dtype: str) -> Any:
    if dtype == "bytes":
        return (item.encode() if isinstance(item, str) else item).decode("latin-1")
    if dtype == "int64" and not -(2**63) <= item < 2**63:
        raise InvalidSpecError(f"{item} does not fit into 64 bits.")
    return repr(float(item)) if dtype.startswith("float") else item


def dtype_named(dtype: Any) -> str:
    """Read a type's name, or the type itself as Python, NumPy or TensorFlow has it."""
    name = str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype))
    name = {"float": "float32", "str": "text", "string": "text", "bool_": "bool"}.get(name, name)
    name = "int64" if name in ("int", "int8", "int16", "int32") else name
    if name not in (*NUMBERS, *STRINGS):
        raise InvalidSpecError(f"{dtype!r} is not one of the types {', '.join((*NUMBERS, *STRINGS))}.")
    return name


def cast(x: Column, dtype: Any) -> Column:
    """Convert numbers to another type, or integers to text. NaN and infinities give the integer 0."""
    return apply("cast", as_column(x, "float64"), dtype=dtype_named(dtype))


def where(condition: Column, x: Any, y: Any) -> Column:
    """Take ``x`` where the condition holds, and ``y`` elsewhere."""
    return apply("where", condition, x, y)


def fill_missing(x: Column, default_value: Any = None) -> Column:
    """Put a constant or a statistic in place of missing values and NaN: by default 0, or ""."""
    if default_value is None:
        default_value = "" if x._kind and x._kind.dtype in STRINGS else False
    return apply("fill_missing", x, default_value)


def is_missing(x: Column) -> Column:
    """Tell which values are missing or NaN."""
    return apply("is_missing", x)


def sqrt(x: Column) -> Column:
    """Take the square root."""
    return apply("sqrt", x)


def log(x: Column) -> Column:
    """Take the natural logarithm."""
    return apply("log", x)


def log1p(x: Column) -> Column:
    """Take the natural logarithm of one more than each value."""
    return apply("log1p", x)


def exp(x: Column) -> Column:
    """Raise e to each value."""
    return apply("exp", x)
