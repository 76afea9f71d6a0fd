"""
Working a graph out on a batch.

It is written once, against a few array operations, so that encoding with NumPy and serving with TensorFlow
cannot drift apart. Floats are worked out in 64 bits, so rounding to 32 hides their libraries' last bits.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from airflow_tfrecord.transform.arrays import Arrays
from airflow_tfrecord.transform.graph import Graph, Node
from airflow_tfrecord.transform.kinds import FLOATS, STRINGS, Kind
from airflow_tfrecord.transform.primitives import decided, elementwise, mapped

# An analyzer's results, by name. Each is flat.
Results = Mapping[str, pa.Array]


class Values(NamedTuple):
    """A column's values end to end, which are ``valid`` and, for lists, the rows' ``lengths``."""

    data: Any
    valid: Any = None
    lengths: Any = None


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
        data = xp.take(_flat(xp, values, kind), xp.arange(count * kind.size) % kind.size)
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
            data = elementwise(xp, "where", [x.valid, *arrays], [Kind("bool"), *kinds], kind)
            return Values(data, None if other is None else xp.call("logical_or", x.valid, other), lengths)
        if table is not None or node.op == "hash":
            return Values(mapped(xp, node, arrays, table), valid, lengths)
        if valid is not None and node.op in ("where", "logical_and", "logical_or"):
            valid = decided(
                xp, node.op, arrays, [np.True_ if v.valid is None else v.valid for v in operands], valid
            )
        return Values(elementwise(xp, node.op, arrays, kinds, kind), valid, lengths)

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
        return (
            xp.take(_flat(xp, values, kind), xp.arange(xp.count(rows)) % kind.size)
            if kind.shape
            else values.data
        )

    return list(map(spread, operands, kinds)), None if valid is None else xp.take(valid, rows), lists[0]


def _flat(xp: Arrays, constant: Values, kind: Kind) -> Any:
    return xp.strings(np.ravel(constant.data)) if kind.dtype in STRINGS else np.ravel(constant.data)
