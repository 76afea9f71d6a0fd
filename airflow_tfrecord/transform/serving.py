"""A fitted transform as a TensorFlow SavedModel, made of stock operations."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.layout import FLOATS, Leaf, Node, Repeated, leaves
from airflow_tfrecord.spec.arguments import NAMES
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.scratch import scratch_folder
from airflow_tfrecord.transform.arrays import Arrays
from airflow_tfrecord.transform.evaluation import Evaluator, Results, Values
from airflow_tfrecord.transform.graph import Graph
from airflow_tfrecord.transform.kinds import NUMBERS, STRINGS, Kind

_DTYPES = {name: tf.as_dtype(name) for name in NUMBERS} | dict.fromkeys(STRINGS, tf.string)
# What TFDS gives for a missing value.
_MISSING = {
    "bool": False,
    "int64": np.iinfo(np.int64).min,
    "float32": np.finfo(np.float32).min,
    "float64": np.nan,
    **dict.fromkeys(STRINGS, b""),
}
_RENAMED = {"power": "pow", "mod": "floormod", "floor_divide": "floordiv"}


class _Tensors(Arrays):
    def __init__(self) -> None:
        self.tables: dict[str, Any] = {}

    def call(self, op: str, *arrays: Any) -> Any:
        if op == "divide":
            # TensorFlow would multiply by the reciprocal of a constant divisor, which changes the last bit.
            arrays = arrays[0], tf.broadcast_to(arrays[1], tf.shape(tf.add(*arrays)))
        function = tf.where if op == "where" else getattr(tf.math, _RENAMED.get(op, op))
        return function(*map(tf.convert_to_tensor, arrays))

    def cast(self, array: Any, dtype: str) -> Any:
        return tf.cast(tf.convert_to_tensor(array), dtype)

    def as_text(self, integers: Any) -> Any:
        return tf.strings.as_string(integers)

    def strings(self, array: Any) -> Any:
        return tf.convert_to_tensor(array, tf.string)

    def take(self, table: Any, indexes: Any) -> Any:
        return tf.gather(table, indexes)

    def count(self, array: Any) -> Any:
        return tf.shape(array, tf.int64)[0]

    def arange(self, count: Any) -> Any:
        return tf.range(count, dtype=tf.int64)

    def rows_of(self, lengths: Any) -> Any:
        return tf.repeat(self.arange(self.count(lengths)), lengths), tf.cumsum(lengths, exclusive=True)

    def same_lengths(self, first: Any, second: Any) -> None:
        tf.debugging.assert_equal(first, second, "Two lists differ in length.")

    def lookup(self, name: str, strings: Any, tokens: Any) -> Any:
        if len(tokens) == 0:
            return tf.fill(tf.shape(strings), np.int64(-1))
        if name not in self.tables:
            with tf.init_scope():
                entries = tf.lookup.KeyValueTensorInitializer(
                    tf.constant(tokens, tf.string), np.arange(len(tokens))
                )
                self.tables[name] = tf.lookup.StaticHashTable(entries, -1)
        return self.tables[name].lookup(strings)

    def hash(self, strings: Any, buckets: int, key: list[int] | None) -> Any:
        if key is None:
            return tf.strings.to_hash_bucket_fast(strings, buckets)
        return tf.strings.to_hash_bucket_strong(strings, buckets, key)


def save_model(
    graph: Graph, results: Mapping[str, Results], folder: Location, chosen: Sequence[str] | None
) -> None:
    """Save a model that takes a dict of batches, with a signature for that and one for Examples."""
    if any(folder.store.walk(folder.url)):
        raise InvalidSpecError(f"{folder} is not empty. Give each SavedModel a folder of its own.")
    arrays = _Tensors()
    evaluator = Evaluator(graph, results, arrays)
    kinds = evaluator.kinds
    outputs = {name: node for name, node in graph.outputs.items() if kinds[node].dtype in _DTYPES}
    if chosen is not None:
        _check_chosen(chosen, graph.outputs, outputs)
        outputs = {name: outputs[name] for name in chosen}
    inputs = graph.columns_for(outputs.values()).fields
    if not inputs:
        raise InvalidSpecError("The transform has no output that is worked out from an input.")
    input_kinds = {name: Kind.of(node) for name, node in inputs.items()}
    gaps_as = {name: leaf.gaps_as for name, leaf, _ in leaves(graph.layout()) if graph.stores_nan}

    def transform(values: dict[str, Values]) -> dict[str, Any]:
        first = next(iter(values.values()))
        count = arrays.count(first.data if first.lengths is None else first.lengths)
        found = evaluator.values(list(outputs.values()), values)
        return {
            name: _as_tensor(evaluator.for_each_row(node, each, count), kinds[node], gaps_as.get(name))
            for (name, node), each in zip(outputs.items(), found, strict=True)
        }

    def from_tensors(features: dict[str, Any]) -> dict[str, Any]:
        return transform({name: _from_tensor(features[name], kind) for name, kind in input_kinds.items()})

    def from_examples(examples: Any) -> dict[str, Any]:
        stored = {
            name: tf.io.RaggedFeature(_stored_dtype(node), row_splits_dtype=tf.int64)
            for name, node in inputs.items()
        }
        parsed = tf.io.parse_example(examples, stored)
        return transform({name: _from_example(parsed[name], node) for name, node in inputs.items()})

    model = tf.Module()
    specs = {name: _spec(kind) for name, kind in input_kinds.items()}
    model.__call__ = tf.function(from_tensors, input_signature=[specs], autograph=False)
    model.from_examples = tf.function(
        from_examples, input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False
    )
    signatures = {
        "serving_default": _flat_signature(from_tensors, specs),
        "serving_examples": model.from_examples.get_concrete_function(),
    }
    model.tables = arrays.tables
    with scratch_folder() as draft:
        tf.saved_model.save(model, str(draft), signatures)
        # A server takes the model for complete once it sees this file.
        for file in sorted(draft.rglob("*"), key=lambda file: file.name == "saved_model.pb"):
            if file.is_file():
                (folder / str(file.relative_to(draft))).write([file.read_bytes()])


def _check_chosen(chosen: Sequence[str], known: Collection[str], servable: Collection[str]) -> None:
    if not NAMES.fits(chosen) or not chosen:
        raise InvalidSpecError(f"outputs must be a list of the transform's outputs, not {chosen!r}.")
    for name in chosen:
        if name not in known:
            raise InvalidSpecError(f'The transform has no output "{name}". It has: {", ".join(known)}.')
        if name not in servable:
            raise InvalidSpecError(
                f'The output "{name}" is only passed through, in a type that a model cannot take.'
            )


def _flat_signature(function: Callable[[dict[str, Any]], Any], specs: dict[str, Any]) -> Any:
    """A signature takes only dense tensors, under names that are identifiers."""
    flat: dict[str, Any] = {}
    parts: dict[str, list[str]] = {name: [] for name in specs}
    for name, spec in specs.items():
        lists = {
            "_values": tf.TensorSpec([None], spec.dtype),
            "_row_lengths": tf.TensorSpec([None], tf.int64),
        }
        for ending, part in lists.items() if isinstance(spec, tf.RaggedTensorSpec) else [("", spec)]:
            argument = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII)) + ending
            while argument.lower() in map(str.lower, flat):
                argument += "_"
            flat[argument] = tf.TensorSpec.from_spec(part, argument)
            parts[name].append(argument)

    def call(**tensors: Any) -> Any:
        given = {name: [tensors[argument] for argument in arguments] for name, arguments in parts.items()}
        return function(
            {n: tf.RaggedTensor.from_row_lengths(*own) if own[1:] else own[0] for n, own in given.items()}
        )

    return tf.function(call, autograph=False).get_concrete_function(**flat)


def _spec(kind: Kind) -> Any:
    if kind.shape == (None,):
        return tf.RaggedTensorSpec([None, None], _DTYPES[kind.dtype], 1)
    return tf.TensorSpec([None, *kind.shape], _DTYPES[kind.dtype])


def _from_tensor(tensor: Any, kind: Kind) -> Values:
    if kind.shape == (None,):
        return Values(tensor.values, None, tensor.row_lengths())
    if kind.shape:
        return Values(tf.reshape(tensor, [-1]), None, tf.fill(tf.shape(tensor)[:1], np.int64(kind.size)))
    if not kind.optional:
        return Values(tensor)
    if kind.dtype == "bool":
        return Values(tensor, tf.ones_like(tensor))
    return Values(tensor, _is_present(tensor, kind, tensor != _MISSING[kind.dtype]))


def _is_present(tensor: Any, kind: Kind, is_given: Any) -> Any:
    return is_given & ~tf.math.is_nan(tensor) if kind.dtype in FLOATS else is_given


def _stored_dtype(node: Node) -> Any:
    leaf = node.item if isinstance(node, Repeated) else node
    assert isinstance(leaf, Leaf)
    dtype = Kind.of(node).dtype
    return (
        tf.string
        if leaf.encoding != "none"
        else {"bool": tf.int64, "float64": tf.float32}.get(dtype, _DTYPES[dtype])
    )


def _from_example(ragged: Any, node: Node) -> Values:
    kind, data, lengths = Kind.of(node), ragged.values, ragged.row_lengths()
    leaf = node.item if isinstance(node, Repeated) else node
    assert isinstance(leaf, Leaf)
    if leaf.encoding != "none":
        if leaf.shape:
            lengths = tf.cast(tf.strings.length(data), tf.int64) // np.dtype(leaf.type).itemsize
        data = tf.io.decode_raw(tf.strings.reduce_join(data), leaf.type)
    data = data if kind.dtype in STRINGS else tf.cast(data, kind.dtype)
    if kind.shape:
        return Values(data, None, lengths)
    tf.debugging.assert_less_equal(lengths, np.int64(1), "An Example has several values for a scalar.")
    if not kind.optional:
        tf.debugging.assert_positive(lengths, message="An Example lacks a feature that the transform needs.")
    dense = tf.RaggedTensor.from_row_lengths(data, lengths).to_tensor(_MISSING[kind.dtype], shape=[None, 1])[
        :, 0
    ]
    return Values(dense, _is_present(dense, kind, lengths > 0) if kind.optional else None)


def _as_tensor(values: Values, kind: Kind, gaps_as: str | None) -> Any:
    if kind.shape == (None,):
        return tf.RaggedTensor.from_row_lengths(values.data, values.lengths)
    data = tf.reshape(values.data, [-1, *kind.shape])
    data = tf.cast(data, gaps_as) if gaps_as else data
    missing = np.nan if gaps_as else _MISSING[kind.stored_dtype]
    return data if values.valid is None else tf.where(values.valid, data, tf.constant(missing, data.dtype))
