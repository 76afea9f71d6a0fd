"""
Working a graph out on a batch.

It is written once, against a few array operations, so that encoding with NumPy and serving with TensorFlow
cannot drift apart. Floats are worked out in 64 bits, so rounding to 32 hides their libraries' last bits.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.binary import BINARY, offsets_for
from airflow_tfrecord.transform.graph import Graph, Node
from airflow_tfrecord.transform.kinds import COMPARISONS, FLOATS, INEXACT, LOGICAL, NUMBERS, STRINGS, Kind

# An analyzer's results, by name. Each is flat.
Results = Mapping[str, pa.Array]


class Values(NamedTuple):
    """A column's values end to end, which are ``valid`` and, for lists, the rows' ``lengths``."""

    data: Any
    valid: Any = None
    lengths: Any = None


class Arrays:
    """The array operations, in NumPy. A column of strings is an Arrow array, and any constant is NumPy's."""

    def __init__(self) -> None:
        self._tables: dict[str, dict[bytes, int]] = {}

    def call(self, op: str, *arrays: Any) -> Any:
        if any(isinstance(array, pa.Array) for array in arrays):
            typed = [a if isinstance(a, pa.Array) or np.ndim(a) else _scalar(a.item()) for a in arrays]
            return (
                pc.if_else(*typed)
                if op == "where"
                else getattr(pc, op)(*typed).to_numpy(zero_copy_only=False)
            )
        with np.errstate(all="ignore"):
            return getattr(np, op)(*arrays)

    def cast(self, array: Any, dtype: str) -> Any:
        with np.errstate(all="ignore"):
            return np.asarray(array).astype(dtype, copy=False)

    def as_text(self, integers: Any) -> Any:
        return pa.array(np.ravel(integers)).cast(pa.large_string()).cast(BINARY)

    def strings(self, array: Any) -> Any:
        return array if isinstance(array, pa.Array) else pa.array(np.ravel(array), BINARY)

    def take(self, table: Any, indexes: Any) -> Any:
        return table.take(indexes)

    def count(self, array: Any) -> Any:
        return len(array)

    def arange(self, count: Any) -> Any:
        return np.arange(count)

    def rows_of(self, lengths: Any) -> Any:
        """Return the row of each value of lists, and where each row starts."""
        return np.repeat(np.arange(len(lengths)), lengths), offsets_for(lengths)

    def same_lengths(self, first: Any, second: Any) -> None:
        if first is not second and not np.array_equal(first, second):
            raise BadInputError("The transform combines two lists that differ in length in some row.")

    def lookup(self, name: str, strings: Any, tokens: Any) -> Any:
        if name not in self._tables:
            self._tables[name] = {token: index for index, token in enumerate(tokens)}
        table = self._tables[name]
        return self._for_distinct(strings, lambda token: table.get(token, -1))

    def hash(self, strings: Any, buckets: int, key: list[int] | None) -> Any:
        import farmhash
        from siphash24 import siphash24

        if key is None:
            return self._for_distinct(strings, lambda token: farmhash.fingerprint64(token) % buckets)
        secret = b"".join(part.to_bytes(8, "little") for part in key)
        return self._for_distinct(
            strings, lambda token: int.from_bytes(siphash24(token, key=secret).digest(), "little") % buckets
        )

    def _for_distinct(self, strings: Any, function: Callable[[bytes], int]) -> Any:
        coded = self.strings(strings).dictionary_encode()
        found = np.fromiter(map(function, coded.dictionary.to_pylist()), np.int64).take(
            coded.indices.to_numpy()
        )
        return found if isinstance(strings, pa.Array) else found.reshape(np.shape(strings))


def _scalar(value: Any) -> pa.Scalar:
    return pa.scalar(value, BINARY if isinstance(value, bytes) else None)


class Evaluator:
    """Works out nodes, given the results of the analyzers before them. Constants are worked out once."""

    def __init__(self, graph: Graph, results: Mapping[str, Results], arrays: Arrays | None = None) -> None:
        self._graph, self._results = graph, results
        self.kinds = graph.kinds()
        self._numpy = Arrays()
        self._arrays = arrays or self._numpy
        self._constants: dict[str, Values] = {}

    def values(self, names: list[str], inputs: Mapping[str, Values]) -> list[Values]:
        found = dict(self._constants)
        for name in self._graph.needed_for(names, once_fitted=True):
            node, kind = self._graph.nodes[name], self.kinds[name]
            if node.op == "input":
                found[name] = inputs[node.params["name"]]
            elif node.op != "analyze" and name not in found:
                found[name] = self._work_out(node, kind, found)
                if not kind.is_column:
                    data = found[name].data
                    if isinstance(data, pa.Array):
                        flat = data.to_numpy(zero_copy_only=False)
                        found[name] = Values(flat if kind.shape else flat.reshape(()))
                    self._constants[name] = found[name]
        return [found[name] for name in names]

    def for_each_row(self, name: str, values: Values, count: Any) -> Values:
        """Make a column of an output that may be a constant."""
        kind, xp = self.kinds[name], self._arrays
        if kind.narrow:
            values = values._replace(
                data=(xp if kind.is_column else self._numpy).cast(values.data, "float32")
            )
        if kind.is_column:
            return values
        flat = xp.strings(np.ravel(values.data)) if kind.dtype in STRINGS else np.ravel(values.data)
        data = xp.take(flat, xp.arange(count * kind.size) % kind.size)
        return Values(data, None, xp.arange(count) * 0 + kind.size if kind.shape else None)

    def _work_out(self, node: Node, kind: Kind, found: Mapping[str, Values]) -> Values:
        if node.op in ("constant", "result"):
            return Values(self._constant(node, kind))
        xp = self._arrays if kind.is_column else self._numpy
        operands, kinds = [found[each] for each in node.inputs], [self.kinds[each] for each in node.inputs]
        x = operands[0]
        if (
            node.op in ("is_missing", "fill_missing")
            and kinds[0].dtype in FLOATS
            and (node.op == "fill_missing" or x.lengths is None)
        ):
            is_number = xp.call("equal", x.data, x.data)
            x = x._replace(valid=is_number if x.valid is None else xp.call("logical_and", x.valid, is_number))
        if node.op == "is_missing":
            if x.valid is not None:
                return Values(xp.call("logical_not", x.valid))
            return Values(
                xp.arange(xp.count(x.data if x.lengths is None else x.lengths)) < 0
                if kind.is_column
                else np.False_
            )
        if node.op == "position":
            if x.lengths is None:
                return x._replace(data=xp.arange(xp.count(x.data)) * 0)
            rows, starts = xp.rows_of(x.lengths)
            return x._replace(data=xp.arange(xp.count(x.data)) - xp.take(starts, rows))
        # The second input of these is a table, and is not lined up with the rows.
        table = np.ravel(operands.pop(1).data) if node.op in ("lookup", "take", "buckets") else None
        kinds = kinds if table is None else [kinds[0], *kinds[2:]]
        arrays, valid, lengths = lined_up(xp, operands, kinds)
        if node.op == "fill_missing":
            if x.valid is None:
                return x._replace(data=x.data if kind.dtype in STRINGS else xp.cast(x.data, kind.dtype))
            other = operands[1].valid
            data = _elementwise(xp, "where", [x.valid, *arrays], [Kind("bool"), *kinds], kind)
            return Values(data, None if other is None else xp.call("logical_or", x.valid, other), lengths)
        if table is not None or node.op == "hash":
            return Values(_mapped(xp, node, arrays, table), valid, lengths)
        if valid is not None and node.op in ("where", "logical_and", "logical_or"):
            valid = _decided(
                xp, node.op, arrays, [np.True_ if v.valid is None else v.valid for v in operands], valid
            )
        return Values(_elementwise(xp, node.op, arrays, kinds, kind), valid, lengths)

    def _constant(self, node: Node, kind: Kind) -> Any:
        if node.op == "result":
            flat = self._results[node.inputs[0]][node.params["field"]].to_numpy(zero_copy_only=False)
        elif kind.dtype in STRINGS:
            encoding = "utf-8" if kind.dtype == "text" else "latin-1"
            flat = np.array([value.encode(encoding) for value in node.params["values"]], object)
        else:
            flat = np.array([float(v) if isinstance(v, str) else v for v in node.params["values"]])
        flat = flat if kind.dtype in STRINGS else self._numpy.cast(flat, kind.dtype)
        return flat if None in kind.shape else flat.reshape([size or 0 for size in kind.shape])


def lined_up(xp: Arrays, operands: list[Values], kinds: list[Kind]) -> tuple[list[Any], Any, Any]:
    """Repeat scalars and constants to go with lists. Also return the validity and the lengths."""
    lists = [each.lengths for each in operands if each.lengths is not None]
    valid = None
    for each in operands:
        if each.valid is not None:
            valid = each.valid if valid is None else xp.call("logical_and", valid, each.valid)
    if not lists:
        return [each.data for each in operands], valid, None
    for other in lists[1:]:
        xp.same_lengths(lists[0], other)
    rows = xp.rows_of(lists[0])[0]

    def spread(values: Values, kind: Kind) -> Any:
        if kind.is_column:
            return xp.take(values.data, rows) if values.lengths is None else values.data
        flat = xp.strings(np.ravel(values.data)) if kind.dtype in STRINGS else np.ravel(values.data)
        return xp.take(flat, xp.arange(xp.count(rows)) % kind.size) if kind.shape else values.data

    return list(map(spread, operands, kinds)), None if valid is None else xp.take(valid, rows), lists[0]


def _decided(xp: Arrays, op: str, arrays: list[Any], valids: list[Any], all_valid: Any) -> Any:
    """Tell where a result is known, as in SQL: a missing value counts only where it would have mattered."""
    if op == "where":
        return xp.call("logical_and", valids[0], xp.call("where", arrays[0], valids[1], valids[2]))
    for array, valid in zip(arrays, valids, strict=True):
        decides = array if op == "logical_or" else xp.call("logical_not", array)
        all_valid = xp.call("logical_or", all_valid, xp.call("logical_and", valid, decides))
    return all_valid


def _elementwise(xp: Arrays, op: str, arrays: list[Any], kinds: list[Kind], kind: Kind) -> Any:
    if op == "cast":
        return _cast(xp, arrays[0], kinds[0].dtype, kind.dtype)
    if op in LOGICAL or kinds[-1].dtype in STRINGS:
        found = xp.call(op, *arrays)
        return xp.strings(found) if kind.dtype in STRINGS and kind.is_column else found
    first = 1 if op == "where" else 0
    is_float = op in INEXACT or any(each.dtype in FLOATS for each in kinds[first:])
    numbers = [xp.cast(array, "float64" if is_float else "int64") for array in arrays[first:]]
    if op == "sigmoid":
        found = 1 / (1 + xp.call("exp", -numbers[0]))
    elif op in ("floor_divide", "mod") and not is_float:
        # TensorFlow would raise where NumPy gives 0.
        is_zero = xp.call("equal", numbers[1], np.int64(0))
        found = xp.call(op, numbers[0], xp.call("where", is_zero, np.int64(1), numbers[1]))
        found = xp.call("where", is_zero, np.int64(0), found)
    else:
        found = xp.call(op, *arrays[:first], *numbers)
    return found if op in COMPARISONS else xp.cast(found, kind.dtype)


def _cast(xp: Arrays, array: Any, source: str, dtype: str) -> Any:
    if dtype in STRINGS:
        return xp.as_text(xp.cast(array, "int64")) if source in NUMBERS else array
    if source in FLOATS and dtype == "int64":
        array = xp.cast(array, "float64")
        array = xp.call(
            "where", xp.call("less", xp.call("abs", array), np.float64(2**63)), array, np.float64(0)
        )
    return xp.cast(array, dtype)


def _mapped(xp: Arrays, node: Node, arrays: list[Any], table: Any) -> Any:
    x, params = arrays[0], node.params
    if node.op == "hash":
        return xp.hash(x, params["buckets"], params["key"])
    if node.op == "lookup":
        found = xp.lookup(node.inputs[1], x, table)
        unknown = (
            xp.hash(x, params["oov"], None) + len(table) if params["oov"] else np.int64(params["default"])
        )
        return xp.call("where", found < 0, unknown, found)
    # Whatever is not in the table finds the zero at its end.
    padded = np.append(table.astype(np.float64), 0.0)

    def take(indexes: Any) -> Any:
        return xp.take(padded, xp.call("where", indexes < 0, np.int64(len(table)), indexes))

    if node.op == "take":
        return take(x)
    # A binary search within each value's own stretch of the boundaries.
    x, width = xp.cast(x, "float64"), params.get("width", len(table))
    count = xp.cast(xp.call("less", x, x), "int64")
    start = arrays[1] * width if arrays[1:] else np.int64(0)
    for bit in reversed(range(width.bit_length())):
        further = xp.call("minimum", count + (1 << bit), np.int64(width))
        count = xp.call("where", xp.call("less", x, take(start + further - 1)), count, further)
    return count
