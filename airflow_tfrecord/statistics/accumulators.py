"""
Accumulators: Arrow tables with a row for each group, which add up to the table for all of the data.

Counts, extremes and sums are exact, so neither the order of the data nor how it is cut can change them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records import dictionary

# The columns that are added up, or whose extreme is kept. All others name a row's group.
_MEASURES = ("count", "amount", "mass", "min", "max")
# Products of two such pieces of numbers, summed over a chunk, fit into 63 bits.
_LIMB_BITS, _CHUNK = 20, 1 << 20
_ROLE_OF_NUMBERS = ("value", "weight", "finite")


def accumulate(op: str, columns: Mapping[str, Any]) -> pa.Table:
    """Accumulate flat columns, given by role, none of whose values is missing."""
    # Counting one column is many times faster than grouping by it.
    if op == "counts" and len(columns) == 1:
        [(role, column)] = columns.items()
        return pa.table(dictionary.counted(column), [role, "count"])
    table = pa.table(
        {role: dictionary.decoded(column) for role, column in columns.items() if role != "finite"}
    )
    finite = [np.isfinite(columns[role]) for role in _ROLE_OF_NUMBERS if role in columns]
    if finite and not (keep := np.logical_and.reduce(finite)).all():
        table = table.filter(keep)
    groups = [role for role in table.column_names if role not in _ROLE_OF_NUMBERS]
    if op == "summary" and table.column_names == ["value"]:
        values, counts = np.unique(_as_points(table["value"]), return_counts=True)
        return pa.table({"value": values, "mass": counts.astype(np.float64)})
    if op == "counts":
        ones = pa.array(np.ones(len(table), np.int64))
        return _summed(table.select(groups).append_column("count", ones), groups)
    if op == "extremes":
        return _extremes(table, groups, "value", "value")
    if op == "sums":
        starts = range(0, max(1, len(table)), _CHUNK)
        return pa.concat_tables(_exact_sums(table.slice(start, _CHUNK), groups) for start in starts)
    points: dict[str, Any] = {role: table[role] for role in groups}
    points["value"] = _as_points(table["value"])
    points["mass"] = (
        table["weight"].to_numpy().astype(np.float64) if "weight" in columns else np.ones(len(table))
    )
    return merge([pa.table(points).filter(points["mass"] > 0)])


def merge(tables: Iterable[pa.Table]) -> pa.Table:
    """Add up accumulators of one kind."""
    table = pa.concat_tables(tables)
    groups = [name for name in table.column_names if name not in _MEASURES]
    return _extremes(table, groups, "min", "max") if "min" in table.column_names else _summed(table, groups)


def in_order(table: pa.Table, last: str | None = None) -> pa.Table:
    """Sort by group, with the column ``last`` as the least significant."""
    groups = sorted(
        (name for name in table.column_names if name not in _MEASURES), key=lambda name: name == last
    )
    return table.sort_by([(name, "ascending") for name in groups]) if groups else table


def totals(table: pa.Table, groups: list[str]) -> dict[tuple[Any, ...], list[Fraction]]:
    """From a table of sums, give each group's count, sum and sum of squares."""
    lowest = min(0, pc.min(table["shift"]).as_py() or 0)
    found: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0, 0, 0])
    columns = [table[name].to_pylist() for name in ("power", "shift", "amount", *groups)]
    for power, shift, amount, *group in zip(*columns, strict=True):
        found[tuple(group)][power] += amount << (shift - lowest)
    return {group: [Fraction(total, 1 << -lowest) for total in sums] for group, sums in found.items()}


def ranked(summary: pa.Table) -> tuple[pa.Table, NDArray[np.intp], NDArray[np.float64]]:
    """Sort a summary. Also return the edges of its groups, and the mass up to each point."""
    summary = in_order(summary, "value")
    is_first = np.arange(len(summary)) == 0
    for name in set(summary.column_names) - {"value", "mass"}:
        is_first[1:] |= (
            pc.not_equal(summary[name][1:], summary[name][:-1]).to_numpy() if len(summary) > 1 else False
        )
    edges = np.append(np.flatnonzero(is_first), len(summary))
    return summary, edges, np.append(0.0, summary["mass"].to_numpy().cumsum())


def compress(summary: pa.Table, points: int) -> pa.Table:
    """Keep at most about so many points in each group, which moves no rank by more than 1 / ``points``."""
    if len(summary) <= points:
        return summary
    summary, edges, before = ranked(summary)
    group = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    share = (before[:-1] - before[edges[:-1]][group]) / np.diff(before[edges])[group]
    stretch = np.floor(share * points)
    # A stretch's mass goes to its last point, so a heavy value keeps its own.
    is_last = (
        np.append((np.diff(stretch) != 0) | (np.diff(group) != 0), True) | (np.diff(edges) <= points)[group]
    )
    last = np.flatnonzero(is_last)
    mass = np.add.reduceat(summary["mass"].to_numpy(), np.append(0, last[:-1] + 1))
    return summary.take(last).set_column(summary.schema.get_field_index("mass"), "mass", pa.array(mass))


def to_bytes(table: pa.Table) -> bytes:
    """Serialize a table."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()


def from_bytes(data: bytes) -> pa.Table:
    """Read what ``to_bytes`` wrote."""
    return pa.ipc.open_stream(data).read_all()


def _as_points(values: pa.ChunkedArray) -> NDArray[np.float64]:
    # Adding zero makes one value of 0.0 and -0.0.
    return values.to_numpy().astype(np.float64) + 0.0


def _extremes(table: pa.Table, groups: list[str], low: str, high: str) -> pa.Table:
    found = table.group_by(groups, use_threads=False).aggregate([(low, "min"), (high, "max")])
    return found.select([*groups, f"{low}_min", f"{high}_max"]).rename_columns([*groups, "min", "max"])


def _summed(table: pa.Table, groups: list[str]) -> pa.Table:
    """Sum the other columns by group. Arrow's query engine is slow to load, and slow on large strings."""
    if not groups:
        return pa.table({name: table[name].to_numpy().sum(keepdims=True) for name in table.column_names})
    numbers, count = np.zeros(len(table), np.int64), 1
    for place, name in enumerate(groups):
        found = table[name].combine_chunks().dictionary_encode()
        if place:
            found = pa.array(numbers * len(found.dictionary) + found.indices.to_numpy()).dictionary_encode()
        numbers, count = found.indices.to_numpy().astype(np.int64), len(found.dictionary)
    rows = np.zeros(count, np.intp)
    rows[numbers] = np.arange(len(table))
    columns = {name: table[name].take(rows) for name in groups}
    for name in table.column_names:
        if name not in groups:
            amounts = table[name].to_numpy()
            columns[name] = np.zeros(count, amounts.dtype)
            np.add.at(columns[name], numbers, amounts)
    return pa.table(columns)


def _exact_sums(table: pa.Table, groups: list[str]) -> pa.Table:
    """Give rows such that the sum of amount * 2 ** shift is that of the numbers to the power 0, 1 or 2."""
    numbers = table["weight"].to_numpy()
    columns = {role: table[role] for role in groups}
    if numbers.dtype.kind == "f":
        bits = np.finfo(numbers.dtype).nmant + 1
        fractions, exponents = np.frexp(numbers)
        numbers, columns["exponent"] = np.ldexp(fractions, bits).astype(np.int64), exponents - bits
    numbers = numbers.astype(np.int64, copy=False)
    width = max(int(numbers.max(initial=1)), -int(numbers.min(initial=0))).bit_length()
    shifts = range(0, width, _LIMB_BITS)
    # The highest piece keeps the sign.
    limbs = {
        at: numbers >> at if at == shifts[-1] else (numbers >> at) & ((1 << _LIMB_BITS) - 1) for at in shifts
    }
    terms = [(0, 0, np.ones(len(numbers), np.int64)), *((1, at, limb) for at, limb in limbs.items())]
    terms += [(2, a + b + (a != b), limbs[a] * limbs[b]) for a in shifts for b in shifts if a <= b]
    keys, names = list(columns), [str(index) for index in range(len(terms))]
    wide = pa.table(columns | {name: term[2] for name, term in zip(names, terms, strict=True)})
    summed = _summed(wide, keys)
    exponent = (
        summed["exponent"].to_numpy().astype(np.int64)
        if "exponent" in keys
        else np.zeros(len(summed), np.int64)
    )
    parts: dict[str, list[Any]] = {"power": [], "shift": [], "amount": []}
    for name, (power, shift, _) in zip(names, terms, strict=True):
        total = summed[name].to_numpy()
        # In halves, so that billions of these can still be added.
        for half, amount in ((0, total & 0x7FFFFFFF), (31, total >> 31)):
            parts["power"].append(np.full(len(total), power))
            parts["shift"].append(exponent * power + shift + half)
            parts["amount"].append(amount)
    rows = np.tile(np.arange(len(summed)), len(parts["power"]))
    flat = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    return pa.table({role: summed[role].take(rows) for role in groups} | flat).filter(flat["amount"] != 0)
