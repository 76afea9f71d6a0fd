"""What records are made of, and the order of those whose keys may repeat."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records import binary, dictionary
from airflow_tfrecord.records.pieces import Payloads
from airflow_tfrecord.records.tfrecord import HEADER
from airflow_tfrecord.schema.encoder import encode_rows
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.shuffle.keys import Ranks, ascending_ranks, key_bytes, shuffled_ranks
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.settings import RecordFormat


def payloads_of(
    columns: Mapping[str, pa.Array], layout: Group, count: int, record_format: RecordFormat
) -> Payloads:
    """Make the record of every row."""
    if record_format.payload_column:
        return Payloads.of(dictionary.decoded(columns[record_format.payload_column]))
    return encode_rows(columns, layout, count, record_format.feature_lists)


def ranks_with_repeats(rows: Rows, records: pa.Array, unit: Unit, *, shuffle: bool) -> Ranks:
    """Rank records whose keys may be empty or repeated."""
    assert rows.keys is not None
    if not shuffle and not unit.is_unordered:
        return ascending_ranks(pa.array(rows.numbers + unit.numbering.position))
    keys = key_bytes(rows.keys)
    has_key = binary.lengths_of(keys) > 0
    if not unit.is_unordered:
        return shuffled_ranks(
            keys if has_key.all() else pc.if_else(has_key, keys, key_bytes(rows.place_keys(unit))), ""
        )
    # Only its content can give such a record a place that is the same on every run.
    ranks = shuffled_ranks(pc.binary_slice(records, HEADER.size, -4), "")
    ranks[has_key, 0] = shuffled_ranks(keys.filter(has_key), "")[:, 0]
    if not shuffle:
        looks_whole = pc.match_substring_regex(keys, r"^(0|-?[1-9][0-9]{0,18})$").to_numpy(
            zero_copy_only=False
        )
        numbers = np.array(list(map(int, keys.filter(looks_whole).to_pylist())), object)
        fits = (numbers >= -(2**63)) & (numbers < 2**63)
        ranks[np.flatnonzero(looks_whole)[fits], 0] = ascending_ranks(pa.array(numbers[fits], pa.int64()))[
            :, 0
        ]
    return ranks
