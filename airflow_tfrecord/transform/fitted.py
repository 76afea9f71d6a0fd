"""
A fitted transform, and the files that it is published as.

``transform.json`` has the graph. ``transform.arrow`` has one row, with a list for each analyzer's result.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import BadInputError, CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.schema.encoder import conform_batch, invalid_rows_in
from airflow_tfrecord.schema.extensions import interpreted_batches
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.layout import Group, Leaf, describe, with_leaves
from airflow_tfrecord.statistics.accumulators import from_bytes, to_bytes
from airflow_tfrecord.storage.checked import check_format, checksum_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.evaluation import Evaluator, Results, Values
from airflow_tfrecord.transform.graph import Graph
from airflow_tfrecord.transform.kinds import STRINGS, Kind
from airflow_tfrecord.transform.stored import as_arrow, as_stored, values_of

GRAPH, RESULTS = "transform.json", "transform.arrow"


class FittedTransform:
    """A transform, with what its analyzers found."""

    def __init__(self, graph: Graph, results: Mapping[str, Results]) -> None:
        self._graph, self._results = graph, results

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        """For each named analyzer, or mapper that analyzes, what it found, as flat NumPy arrays."""
        return {
            name: {
                field: array.to_numpy(zero_copy_only=False) for field, array in self._results[node].items()
            }
            for name, node in self._graph.names.items()
        }

    def apply(self, table: Any) -> pa.Table:
        """Transform an Arrow table, or anything that ``pyarrow.table`` takes, as a build would."""
        table, same = pa.table(table), self._graph.passed_through()
        if batches := interpreted_batches(table, max(1, len(table))):
            table = pa.Table.from_batches(batches)
        needed = self._graph.columns_for(self._graph.outputs.values())
        for name in needed.fields.keys() - set(table.column_names):
            raise no_such_column(name, table.column_names, "the transform", "The table")
        batch = pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
        try:
            columns = conform_batch(batch, needed)
        except InvalidValueError:
            row, reason = next(invalid_rows_in(batch, needed))
            raise BadInputError(f"Row {row + 1}: {reason}.") from None
        kinds, found = self._evaluator.kinds, self._outputs(columns, len(table))
        return pa.table(
            {
                name: table[same[name]] if name in same else as_arrow(found[name], kinds[node])
                for name, node in self._graph.outputs.items()
            }
        )

    def export_saved_model(self, path: str | os.PathLike[str], outputs: Sequence[str] | None = None) -> None:
        """
        Save it as a TensorFlow SavedModel, which gives the same outputs with none of this package.

        :param outputs: The outputs to keep, such as all but the label. The model takes only what they need.
        """
        from airflow_tfrecord.transform.serving import save_model

        save_model(self._graph, self._results, Location.parse(path), outputs)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self._graph, self._results)

    def _outputs(self, columns: Mapping[str, pa.Array], count: int) -> dict[str, Values]:
        same = self._graph.passed_through()
        nodes = {name: node for name, node in self._graph.outputs.items() if name not in same}
        needed = self._graph.columns_for(nodes.values()).fields
        found = self._evaluator.values(
            list(nodes.values()), {n: values_of(columns[n], needed[n]) for n in needed}
        )
        return {
            name: self._evaluator.for_each_row(node, values, count)
            for (name, node), values in zip(nodes.items(), found, strict=True)
        }

    def _stored(self, columns: Mapping[str, pa.Array], count: int) -> dict[str, pa.Array]:
        """From the inputs to the outputs, both as their layouts store them."""
        kinds, nodes = self._evaluator.kinds, self._graph.outputs
        stored = {
            name: as_stored(values, kinds[nodes[name]])
            for name, values in self._outputs(columns, count).items()
        }
        return stored | {name: columns[source] for name, source in self._graph.passed_through().items()}

    @property
    def _vocabularies(self) -> dict[str, list[bytes]]:
        nodes = (name for name in self._results if self._graph.nodes[name].params["how"] == "vocabulary")
        return {name: self._results[name]["tokens"].to_pylist() for name in nodes}

    def _for(self, graph: Graph) -> FittedTransform | None:
        """Return a graph with these results, if it has no other analyzers."""
        analyzers = [name for phase in graph.phases() for name in phase]
        if not self._results.keys() >= set(analyzers):
            return None
        return FittedTransform(graph, {name: self._results[name] for name in analyzers})

    def _on(self, inputs: Group) -> FittedTransform:
        """Return it for another dataset's columns, which may differ in type as far as it can take that."""
        needed = self._graph.columns_for(self._graph.outputs.values()).fields
        for name in needed.keys() - inputs.fields.keys():
            raise no_such_column(name, inputs.fields, "the transform")
        for name, node in needed.items():
            fitted, found = Kind.of(node), Kind.of(with_leaves(inputs.fields[name], _as_published))
            if fitted.shape != found.shape or (fitted.dtype in STRINGS) != (found.dtype in STRINGS):
                raise InvalidSpecError(
                    f'The transform was fitted on "{name}" as {describe(node)}, '
                    f"but here it is {describe(inputs.fields[name])}. Declare it in features."
                )
        fields = self._graph.inputs.fields | {name: inputs.fields[name] for name in needed}
        graph = msgspec.structs.replace(self._graph, inputs=Group(fields), stores_nan=True)
        try:
            graph.kinds()
        except InvalidSpecError as error:
            raise InvalidSpecError(
                f"The fitted transform cannot take this dataset's columns. {error}"
            ) from None
        return FittedTransform(graph, self._results)

    def _files(self) -> dict[str, bytes]:
        # Copied, as a slice would be stored with what lies around it.
        lists = {
            f"{node}/{field}": pa.LargeListArray.from_arrays(
                [0, len(array)], array.take(np.arange(len(array)))
            )
            for node, results in sorted(self._results.items())
            for field, array in results.items()
        }
        graph = msgspec.structs.replace(self._graph, inputs=with_leaves(self._graph.inputs, _as_published))
        files = {
            GRAPH: msgspec.json.format(msgspec.json.encode(graph)) + b"\n",
            RESULTS: to_bytes(pa.table(lists)),
        }
        for name, node in self._graph.names.items():
            if (params := self._graph.nodes[node].params)["how"] == "vocabulary" and node in self._results:
                tokens, scores = (self._results[node][field].to_pylist() for field in ("tokens", "scores"))
                if params["store_frequency"]:
                    tokens = [b"%.17g %s" % pair for pair in zip(scores, tokens, strict=True)]
                files[f"{name}.vocab.txt"] = b"".join(token + b"\n" for token in tokens)
        return files


def _as_published(path: str, leaf: Leaf) -> Leaf:
    """Describe an input as format 1 does, without the rules for images, which a transform only passes on."""
    if leaf.connector != "Image":
        return Leaf("text", fill=leaf.fill)
    return msgspec.structs.replace(leaf, image_dtype="uint8", exact_channels=False)


def from_files(files: Mapping[str, bytes], where: str) -> FittedTransform:
    """Read a fitted transform from its files."""
    check_format(msgspec.json.decode(files[GRAPH]).get("format"), where)
    results: dict[str, dict[str, pa.Array]] = {}
    table = from_bytes(files[RESULTS])
    for name, column in zip(table.column_names, table.columns, strict=True):
        node, _, field = name.partition("/")
        results.setdefault(node, {})[field] = column[0].values
    return FittedTransform(msgspec.json.decode(files[GRAPH], type=Graph), results)


def has_transform(version: Version) -> bool:
    """Tell whether a version was built with one."""
    return version.manifest is not None and any(file.name == GRAPH for file in version.manifest.files)


def published_in(folder: Location) -> FittedTransform:
    """Read the transform of a published version."""
    version = Version.open(folder)
    expected = {file.name: file for file in version.manifest.files} if version.manifest else {}
    if GRAPH not in expected:
        raise InvalidSpecError(f"{folder} was built without a transform.")
    files = {name: folder.at(version.file(name).url).read() for name in (GRAPH, RESULTS)}
    for name, data in files.items():
        if checksum_of(name, [data]) != expected[name]:
            raise CorruptDatasetError(f"{folder / name} is damaged.")
    return from_files(files, str(folder / GRAPH))
