"""Dividing a Parquet file into units of an even size."""

import math
from itertools import accumulate, pairwise
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.sources.sizes import UNIT_BYTES, UNIT_ROWS
from airflow_tfrecord.sources.units import Unit

# To reach its part of a row group, a worker decodes all that comes before, so there must be few parts.
_MOST_PARTS_OF_A_GROUP = 16
_LARGEST_UNIT_BYTES = 256 << 20


def row_ranges(file: Any, whole: Unit, is_large: bool) -> list[Unit]:
    """Return ranges of the file's rows, which follow its row groups as far as their sizes allow."""
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    units: list[Unit] = []
    start = pending_bytes = 0
    for group, stop in zip(groups, accumulate(group.num_rows for group in groups), strict=True):
        pending_bytes += group.total_byte_size
        load = max((stop - start) / UNIT_ROWS, pending_bytes / UNIT_BYTES)
        if stop > start and (load >= 0.5 or group is groups[-1]):
            enough = max(
                (stop - start) / (2 * UNIT_ROWS), pending_bytes / _LARGEST_UNIT_BYTES, 4 / len(groups)
            )
            # Small units are dealt out last, and let the workers finish together.
            wanted = math.ceil(min(load, enough)) * (2 if is_large and group is groups[-1] else 1)
            parts = min(_MOST_PARTS_OF_A_GROUP, stop - start, wanted)
            edges = [start + (stop - start) * part // parts for part in range(parts + 1)]
            # Dictionaries make a file far smaller than its rows, so count those as well.
            size = max(pending_bytes, (stop - start) * group.num_columns * 8) // parts
            units += [replace(whole, start=a, stop=b, size=size) for a, b in pairwise(edges)]
            start, pending_bytes = stop, 0
    return units
