"""Larger units for a wide table, as the statistics of each column have a fixed price in each unit."""

from msgspec.structs import replace

from airflow_tfrecord.sources.sizes import BATCH_BYTES, batch_bytes_for
from airflow_tfrecord.sources.units import Unit

_BYTES_OF_A_COLUMN = 128 << 10


def widened(units: list[Unit], columns: int) -> list[Unit]:
    """Join ranges of a file's rows, into an even number of units where the sizes allow."""
    if batch_bytes_for(columns) == BATCH_BYTES:
        return units
    total = sum(unit.size or 0 for unit in units)
    wanted = total // (2 * (total // (2 * columns * _BYTES_OF_A_COLUMN) + 1))
    joined: list[Unit] = []
    for unit in units:
        if joined and _continues(last := joined[-1], unit) and _size(last) + _size(unit) // 2 <= wanted:
            size, num_rows = _size(last) + _size(unit), last.num_rows + unit.num_rows
            joined[-1] = replace(last, stop=unit.stop, size=size, num_rows=num_rows)
        else:
            joined.append(unit)
    return joined


def _continues(first: Unit, second: Unit) -> bool:
    is_next = (
        first.stop == second.start
        and second.numbering.first_row - first.numbering.first_row == second.start - first.start
    )
    return is_next and not second.spool and (first.files, first.detail) == (second.files, second.detail)


def _size(unit: Unit) -> int:
    return unit.size or 0
