"""Finding the keys, or the values of any columns, that are in two splits."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow.compute as pc

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.invalid import BadRecord, show_key
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.shuffle.buckets import Buckets
from airflow_tfrecord.shuffle.keys import joined, key_bytes, shuffled_ranks
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.arguments import as_names
from airflow_tfrecord.splitting.assignment import Indexes
from airflow_tfrecord.splitting.values import leaf_for, values_or_nulls
from airflow_tfrecord.stages.prepare.dividing.sorting import Items, ItemsOf, Sorter, text_of
from airflow_tfrecord.staging.rejection import reject
from airflow_tfrecord.staging.unit_rows import UnitReader, Unplaced

# An item's number is its row's position times this, plus the index of its split.
_SPLITS = 1 << 16
_MOST_SHOWN = 5


class _InBucket(msgspec.Struct):
    """The receipt for a bucket. Each of the ``examples`` is a value and two of its splits."""

    count: int = 0
    examples: list[tuple[bytes, int, int]] = []
    later_rows: bytes = b""


class Shared(NamedTuple):
    """How many values are in two splits, some of them, and the rows that are not in the first one's split."""

    total: int = 0
    shown: str = ""
    later_rows: bytes = b""


def shared_keys(sorter: Sorter) -> Shared:
    """Find the keys whose rows a rule puts into two splits, where encoding would not see them repeat."""
    prepared = sorter.prepared
    assert prepared.rule is not None
    keys = [set(as_names(source.key)) for source in prepared.sources]
    if all(key == keys[0] >= set(prepared.rule.columns) for key in keys):
        return Shared()
    if not any(source.key or source.units[0].spool for source in prepared.sources if source.units):
        return Shared()
    items = partial(_keys, prepared.splits, False)
    return _shared(sorter, "keys", items, (), lists_rows=prepared.settings.on_duplicate == "first")


def check_disjoint(sorter: Sorter) -> None:
    """Apply the check ``disjoint_splits``."""
    prepared, chosen = sorter.prepared, sorter.prepared.checks.disjoint_splits
    # One source never has a key in two splits.
    if not chosen or len(prepared.splits) < 2 or (chosen is True and prepared.assigner):
        return
    names = () if chosen is True else tuple(chosen)
    columns = {name: leaf_for(name, prepared.columns, "the check disjoint_splits") for name in names}
    items = partial(_values, prepared.splits, columns) if columns else partial(_keys, prepared.splits, True)
    if (found := _shared(sorter, "disjoint", items, names, lists_rows=False)).total:
        what = " and ".join(f'"{name}"' for name in names) or "key"
        failure = f"disjoint_splits: expected no shared {what}, found {found.total:,}, such as {found.shown}"
        reject(sorter.build.version_dir, [failure])


def _shared(
    sorter: Sorter, purpose: str, items: ItemsOf, columns: tuple[str, ...], *, lists_rows: bool
) -> Shared:
    find, splits = partial(_shared_in, lists_rows), sorter.prepared.splits
    found = sorter.sort(purpose, "Comparing the splits", items, find, _InBucket, columns)
    examples = [example for each in found for example in each.examples][:_MOST_SHOWN]
    shown = (
        f'{show_key(text)} in "{splits[min(both)]}" and "{splits[max(both)]}"' for text, *both in examples
    )
    return Shared(
        sum(each.count for each in found), ", ".join(shown), b"".join(each.later_rows for each in found)
    )


def _placed(splits: list[str], reader: UnitReader, unit: Unit) -> Iterator[tuple[Rows, Indexes]]:
    """Yield the rows that will be stored, with the index of each one's split among all."""
    of_all, bad = np.array([splits.index(name) for name in reader.splits]), list[BadRecord]()
    for assigned, indexes in reader.assigned(unit, Unplaced()):
        for rows, _ in reader.fitted(assigned, unit, bad):
            yield rows, of_all[indexes[assigned.numbers.searchsorted(rows.numbers)]]


def _keys(splits: list[str], needs_keys: bool, reader: UnitReader, unit: Unit) -> Iterator[Items]:
    for rows, indexes in _placed(splits, reader, unit):
        if rows.has_place_keys and needs_keys:
            raise InvalidSpecError(
                f'The check disjoint_splits needs a key for the source of "{reader.splits[0]}", '
                "or else a list of the columns to compare."
            )
        if rows.has_place_keys:
            return
        keys = key_bytes(rows.keys)
        yield Items(keys, shuffled_ranks(keys, ""), (rows.numbers + unit.position) * _SPLITS + indexes)


def _values(
    splits: list[str], columns: Mapping[str, Leaf], reader: UnitReader, unit: Unit
) -> Iterator[Items]:
    def values_of(rows: Rows) -> object:
        return joined([values_or_nulls(rows.batch, *column) for column in columns.items()])

    for placed, indexes in _placed(splits, reader, unit):
        rows, values = reader.passing(placed, unit, [], values_of)
        values = pc.dictionary_encode(values)
        has_value = mask_of(values.is_valid())
        own = indexes[placed.numbers.searchsorted(rows.numbers)][has_value]
        # Once for each split is enough.
        pairs = np.unique(values.indices.drop_null().to_numpy().astype(np.int64) * _SPLITS + own)
        texts = values.dictionary.take(pairs // _SPLITS)
        yield Items(texts, shuffled_ranks(texts, ""), pairs % _SPLITS)


def _shared_in(lists_rows: bool, buckets: Buckets, bucket: int) -> _InBucket:
    found, merger, later = _InBucket(), buckets.merger(bucket), []
    first_split, is_counted = 0, False
    for merged in merger:
        positions, splits = np.divmod(merged.entries["row"], _SPLITS)
        # Value 0 is the one that the entries before these ended with.
        values = np.cumsum(~merged.repeats)
        firsts = np.append(first_split, splits[~merged.repeats])[values]
        elsewhere = np.flatnonzero(splits != firsts)
        shared, where = np.unique(values[elsewhere], return_index=True)
        picks = elsewhere[where[shared > 0] if is_counted else where]
        for pick in picks[: _MOST_SHOWN - len(found.examples)]:
            record = b"".join(next(merger.chunks(merged, np.array([pick]))).buffers)
            found.examples.append((text_of(record), int(firsts[pick]), int(splits[pick])))
        later += [positions[elsewhere].tobytes()] * lists_rows
        found.count += len(picks)
        first_split, is_counted = firsts[-1], values[-1] in shared or (is_counted and values[-1] == 0)
    found.later_rows = b"".join(later)
    return found
