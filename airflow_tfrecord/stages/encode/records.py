"""What an export's records are made of, and their order."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.records import binary, dictionary
from airflow_tfrecord.schema.encoder import encode_rows, is_feature_list
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Group, Leaf, describe
from airflow_tfrecord.shuffle.keys import Ranks, ascending_ranks, key_bytes, shuffled_ranks
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.sources.payloads import RECORD
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.spec.dataset import only_for_export
from airflow_tfrecord.staging.prepared import Exporting
from airflow_tfrecord.staging.row_keys import place_keys


def settled(export: Exporting | None, profile: Profile) -> Exporting | None:
    """Note whether the input consists of whole records."""
    columns = profile.fields or {}
    if RECORD not in columns:
        return export
    if export is None:
        raise only_for_export("SequenceExamples or raw records")
    if len(columns) > 1 or export.feature_lists or export.payload_column:
        raise BadInputError(
            "The input has whole records, which cannot be mixed with rows and have no columns."
        )
    return replace(export, payload_column=RECORD)


def export_layout(export: Exporting, layout: Group) -> Group:
    """Check the columns that an export names."""
    for name in export.feature_lists:
        if name not in layout.fields:
            raise no_such_column(name, layout.fields, "feature_lists")
        if not is_feature_list(layout.fields[name]):
            raise InvalidSpecError(
                f'The feature list "{name}" is {describe(layout.fields[name])}. '
                "It must be a list of values, of lists of values, or of structs of those."
            )
    if (column := export.payload_column) is None:
        return layout
    if column not in layout.fields:
        raise no_such_column(column, layout.fields, "payload_column")
    leaf = layout.fields[column]
    if not isinstance(leaf, Leaf) or leaf.shape or leaf.type not in ("bytes", "text"):
        raise InvalidSpecError(
            f'The payload column "{column}" is {describe(leaf)}, and must be bytes or text.'
        )
    return Group(layout.fields | {column: replace(leaf, optional=False)})


def payloads_of(
    columns: Mapping[str, pa.Array], layout: Group, count: int, export: Exporting | None
) -> pa.Array:
    """Make the record of every row."""
    if export and export.payload_column:
        return dictionary.decoded(columns[export.payload_column])
    return encode_rows(columns, layout, count, export.feature_lists if export else ())


def export_ranks(rows: Rows, payloads: pa.Array, unit: Unit, *, shuffle: bool) -> Ranks:
    """Rank an export's records. Their keys may be empty or repeated."""
    assert rows.keys is not None
    if not shuffle and not unit.is_unordered:
        return ascending_ranks(pa.array(rows.numbers + unit.position))
    keys = key_bytes(rows.keys)
    has_key = binary.lengths_of(keys) > 0
    if not unit.is_unordered:
        return shuffled_ranks(
            keys if has_key.all() else pc.if_else(has_key, keys, key_bytes(place_keys(rows, unit))), ""
        )
    # Only its content can give such a record a place that is the same on every run.
    ranks = shuffled_ranks(payloads, "")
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
