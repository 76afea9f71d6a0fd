"""Calling a transform, to turn it into a graph."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.errors import DatasetError, InvalidSpecError
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.layout import Group, Leaf
from airflow_tfrecord.transform.columns import (
    Column,
    NeedsSchemaError,
    Recording,
    as_column,
    record,
    recording,
)
from airflow_tfrecord.transform.graph import Graph, Node
from airflow_tfrecord.transform.kinds import ACCUMULATORS, NUMBERS, STRINGS, Kind

Transform = Callable[[dict[str, Column]], Mapping[str, Any]]


def check_without_data(transform: Transform) -> None:
    """Refuse what is wrong whatever the columns turn out to be."""
    with suppress(NeedsSchemaError):
        _call(transform, _AnyColumns)


def trace(transform: Transform, layout: Group) -> tuple[Graph, dict[str, Any]]:
    """Return the graph of a transform on these columns, and the user's own analyzers by node."""
    made, outputs = _call(
        transform,
        lambda: _Columns({name: _input(name, Kind.of(node)) for name, node in layout.fields.items()}),
    )
    if not outputs:
        raise InvalidSpecError("The transform returns no columns.")
    for name, column in outputs.items():
        kind = column._kind
        if kind is None or made.nodes[column._id].op == "input":
            continue
        if kind.dtype not in (*NUMBERS, *STRINGS) or (not kind.is_column and not all(kind.shape)):
            raise InvalidSpecError(
                f'The output "{name}" is empty, or a table that an analyzer made, and not a column. '
                "Give the analyzer a name, and read it from transform.load(path).results."
            )
    ids = {name: column._id for name, column in sorted(outputs.items())}
    graph = Graph(inputs=layout, nodes=made.nodes, outputs=ids, names=made.names, stores_nan=True).pruned()
    return replace(graph, inputs=_with_filled_optional(graph)), made.objects


def _with_filled_optional(graph: Graph) -> Group:
    """Let a number that is only ever filled be missing when serving, even if it never was in the data."""
    needed = {*graph.outputs.values()}
    for node in graph.nodes.values():
        is_tolerant = node.op in ("fill_missing", "is_missing")
        needed.update(() if node.op in ACCUMULATORS else node.inputs[is_tolerant:])
    fields = dict(graph.inputs.fields)
    for name, node in graph.nodes.items():
        leaf = fields[node.params["name"]] if node.op == "input" and name not in needed else None
        if isinstance(leaf, Leaf) and leaf.type in ("int64", "float32", "float64") and not leaf.shape:
            fields[node.params["name"]] = replace(leaf, optional=True)
    return Group(fields)


def _call(
    transform: Transform, columns: Callable[[], dict[str, Column]]
) -> tuple[Recording, dict[str, Column]]:
    made = Recording()
    token = recording.set(made)
    try:
        outputs = transform(columns())
        if not isinstance(outputs, Mapping) or not all(isinstance(name, str) and name for name in outputs):
            raise InvalidSpecError(f"It must return a dict of columns by name, not {outputs!r:.80}.")
        return made, {name: as_column(value) for name, value in outputs.items()}
    except NeedsSchemaError:
        raise
    except Exception as error:
        if getattr(error, "retryable", False):
            raise
        reason = str(error) if isinstance(error, DatasetError) else f"{type(error).__name__}: {error}"
        raise InvalidSpecError(f"In the transform{_users_line(error)}: {reason}") from None
    finally:
        recording.reset(token)


def _users_line(error: Exception) -> str:
    ours = str(Path(__file__).parents[1])
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(f"{ours}/")]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return f", at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""


def _input(name: str, kind: Kind | None) -> Column:
    return record(Node("input", params={"name": name}), kind)


class _Columns(dict[str, Column]):
    def __missing__(self, name: str) -> Column:
        raise no_such_column(name, self, "the transform")


class _AnyColumns(dict[str, Column]):
    """Has every column that is asked for by name."""

    def __missing__(self, name: str) -> Column:
        return _input(name, None)

    def _unknown(self, *arguments: Any) -> Any:
        raise NeedsSchemaError

    def __iter__(self) -> Iterator[str]:
        raise NeedsSchemaError

    keys = values = items = get = pop = copy = __contains__ = __len__ = __delitem__ = __or__ = _unknown
