"""
A traced transform: plain data, in which each node is named by what it computes.

Mappers are a few primitive operations. An analyzer is three kinds of node: *accumulators*, which are all
that reads data and all that is cached, an ``analyze`` node that works them out, and each ``result`` of that.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.storage.checked import FORMAT
from airflow_tfrecord.transform.kinds import Kind, kind_of


class Node(msgspec.Struct, frozen=True, omit_defaults=True):
    """An operation, and the ids of its inputs."""

    op: str
    inputs: tuple[str, ...] = ()
    params: dict[str, Any] = {}


class Graph(msgspec.Struct, frozen=True, kw_only=True):
    """
    The nodes by id, each after its inputs.

    :param inputs: The layout of the columns that it reads.
    :param outputs: The node of each output column.
    :param names: The ``analyze`` node of each analyzer that was given a name.
    :param stores_nan: Whether its version has NaN for missing numbers, and not TFDS's stand-ins.
    """

    format: int = FORMAT
    inputs: Group
    nodes: dict[str, Node]
    outputs: dict[str, str]
    names: dict[str, str]
    stores_nan: bool = False

    def kinds(self) -> dict[str, Kind]:
        kinds: dict[str, Kind] = {}
        for name, node in self.nodes.items():
            if node.op == "input":
                kinds[name] = Kind.of(self.inputs.fields[node.params["name"]])
            else:
                kinds[name] = kind_of(node.op, node.params, [kinds[each] for each in node.inputs])
        return kinds

    def passed_through(self) -> dict[str, str]:
        """For each output that is an input as it came, that input's name."""
        nodes = {name: self.nodes[node] for name, node in self.outputs.items()}
        return {name: node.params["name"] for name, node in nodes.items() if node.op == "input"}

    def layout(self) -> Group:
        """Return how the outputs are stored."""
        kinds, same = self.kinds(), self.passed_through()
        return Group(
            {
                name: self.inputs.fields[same[name]] if name in same else kinds[node].as_layout()
                for name, node in sorted(self.outputs.items())
            }
        )

    def phases(self) -> list[list[str]]:
        """Group the analyzers, so that each comes after all whose results it needs."""
        depth: dict[str, int] = {}
        phases: list[list[str]] = []
        for name, node in self.nodes.items():
            depth[name] = max((depth[each] for each in node.inputs), default=0)
            if node.op == "analyze":
                phases += [[]] if depth[name] == len(phases) else []
                phases[depth[name]].append(name)
                depth[name] += 1
        return phases

    def needed_for(self, roots: Iterable[str], *, once_fitted: bool = False) -> list[str]:
        """List, in order, the nodes that lead to these. Once it is fitted, an analyzer needs none."""
        needed = set(roots)
        for name, node in reversed(self.nodes.items()):
            if name in needed and not (once_fitted and node.op == "analyze"):
                needed.update(node.inputs)
        return [name for name in self.nodes if name in needed]

    def columns_for(self, roots: Iterable[str], *, once_fitted: bool = True) -> Group:
        """Return the layout of the input columns that these nodes need."""
        nodes = (self.nodes[name] for name in self.needed_for(roots, once_fitted=once_fitted))
        names = sorted(node.params["name"] for node in nodes if node.op == "input")
        return Group({name: self.inputs.fields[name] for name in names})

    def pruned(self) -> "Graph":
        """Leave out what leads neither to an output nor to a named analyzer."""
        roots = [*self.outputs.values(), *self.names.values()]
        nodes = {name: self.nodes[name] for name in self.needed_for(roots)}
        return replace(self, nodes=nodes, inputs=self.columns_for(roots, once_fitted=False))
