"""In a wide batch, a column costs more to visit than its few rows do. Alike ones are handled as one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping

import pyarrow as pa

_FEWEST_COLUMNS, _MOST_ROWS = 64, 2048
# About so many values at a time stay in the processor's cache.
_STACK_VALUES = 1 << 16


def is_wide(columns: int, rows: int) -> bool:
    """Tell whether a batch is worth stacking."""
    return columns >= _FEWEST_COLUMNS and 0 < rows <= _MOST_ROWS


def stacked(
    columns: Mapping[str, pa.Array],
    kind_of: Callable[[str], Hashable],
    convert: Callable[[list[str], pa.Array], pa.Array],
) -> Iterator[tuple[str, pa.Array]]:
    """Convert the columns of each kind laid end to end, given with their names, and yield each one's part."""
    alike = defaultdict(list)
    for name, column in columns.items():
        alike[column.type, kind_of(name)].append(name)
    for names in alike.values():
        rows = len(columns[names[0]])
        for start in range(0, len(names), height := _STACK_VALUES // rows):
            some = names[start : start + height]
            whole = convert(some, pa.concat_arrays([columns[name] for name in some]))
            yield from ((name, whole.slice(index * rows, rows)) for index, name in enumerate(some))
