"""Setting rows aside before they are profiled, so that a row of totals does not turn columns into text."""

from collections.abc import Iterator, Mapping
from itertools import islice

import pyarrow as pa

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.encoder import invalid_rows_in
from airflow_tfrecord.schema.layout import Group, Leaf, Node
from airflow_tfrecord.sources.rows import Read, Rows


def screened_types(types: Mapping[str, str]) -> dict[str, str]:
    """Pick the declared types that a value can fail to be, whatever the rest of the data."""
    return {name: kind for name, kind in types.items() if kind not in ("text", "bytes", "label", "image")}


def screen(rows: Rows, types: Mapping[str, str], most: int) -> Iterator[Read]:
    """Yield as bad records the first rows whose declared scalars fit under no convention, then the rest."""
    kinds = dict(zip(rows.batch.schema.names, rows.batch.schema.types, strict=True))
    scalars = {name: kind for name, kind in types.items() if name in kinds and _is_scalar(kinds[name])}

    def invalid(batch: pa.RecordBatch, decimal: str, day_first: bool) -> Iterator[tuple[int, str]]:
        leaves: dict[str, Node] = {
            name: Leaf(kind, optional=True, decimal=decimal, day_first=day_first, has_currency=True)
            for name, kind in scalars.items()
        }
        return invalid_rows_in(batch, Group(leaves))

    # Where the other convention fits the whole batch, no row has to be looked at on its own.
    suspects = invalid(rows.batch, ".", False) if any(invalid(rows.batch, ",", True)) else iter(())
    bad = dict(
        islice((item for item in suspects if any(invalid(rows.batch.slice(item[0], 1), ",", True))), most)
    )
    yield from (rows.bad_record(index, reason) for index, reason in bad.items())
    yield rows.without(bad)


def _is_scalar(kind: pa.DataType) -> bool:
    if arrays.is_mixed(kind):
        return all(_is_scalar(field.type) for field in kind)
    return not pa.types.is_nested(kind) and not isinstance(kind, pa.BaseExtensionType)
