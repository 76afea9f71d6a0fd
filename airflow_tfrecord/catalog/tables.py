"""A version's examples as Arrow batches."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.catalog.columns import as_meant, as_typed, decode_columns, in_batches
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.records.parsing import NotAnExampleError
from airflow_tfrecord.schema.features_json import UNKNOWN
from airflow_tfrecord.schema.layout import Group, Leaf, leaves, with_leaves


def table_layout(version: Version) -> Group:
    """
    Return how a version's columns are read, without loading TFDS or the class of any connector.

    TFDS has one type for text and bytes, so its first examples tell which of them a column is.
    """
    layout = version.stock_layout
    if not isinstance(layout, Group):
        raise InvalidSpecError(f"{version.folder} has no named features, and so is no table.")
    known = {
        n: node
        for n, node in layout.fields.items()
        if all(leaf.type != UNKNOWN for _, leaf, _ in leaves(node))
    }
    texts = Group(
        {n: node for n, node in known.items() if any(leaf.type == "text" for _, leaf, _ in leaves(node))}
    )
    not_text = set[int]()

    def note(values: pa.Array, leaf: Leaf) -> pa.Array:
        try:
            if leaf.type == "text":
                (values.flatten() if leaf.shape else values).cast(pa.large_string())
        except pa.ArrowInvalid:
            not_text.add(id(leaf))
        return as_typed(values, leaf)

    for shard, _ in version.shards("all")[:1] if texts.fields and version.manifest is None else ():
        with fitting(version, shard):
            decode_columns(texts, next(in_batches(version.records(shard)), []), note)
    return with_leaves(
        Group(known), lambda _, leaf: replace(leaf, type="bytes") if id(leaf) in not_text else leaf
    )


def narrowed(layout: Group, names: Collection[str]) -> Group:
    """Return the layout of some columns."""
    return Group({name: layout.fields[name] for name in names})


def as_batch(layout: Group, payloads: Sequence[bytes]) -> pa.RecordBatch:
    """Decode some Examples, with real nulls, the names of classes, and times. There may be no column."""
    columns = decode_columns(layout, payloads, as_meant)
    return pa.record_batch(columns or {"": pa.nulls(len(payloads))}).select(list(columns))


def batches_of(
    version: Version, layout: Group, shards: Iterable[tuple[str, int]]
) -> Iterator[pa.RecordBatch]:
    """Yield the examples of some shards, each given with its length, in stored order."""
    for shard, length in shards:
        count = 0
        with fitting(version, shard):
            for payloads in in_batches(version.records(shard)):
                count += len(payloads)
                yield as_batch(layout, payloads)
        if count != length:
            raise CorruptDatasetError(f"{version.folder / shard} has {count:,} records, not {length:,}.")


@contextmanager
def fitting(version: Version, shard: str) -> Iterator[None]:
    """Name the shard whose records cannot be decoded."""
    try:
        yield
    except NotAnExampleError as error:
        raise CorruptDatasetError(f"{version.folder / shard}: a record {error}.") from None
    except (ValueError, IndexError) as error:
        raise CorruptDatasetError(
            f"{version.folder / shard}: a record does not fit the features ({error})."
        ) from None
