"""Packing many small pieces of work into fewer tasks, so that receipts, runs and requests stay few."""

from collections.abc import Sequence

# Up to here, each piece is a task of its own, and a retry repeats as little as can be.
ENOUGH_TASKS = 64
# Encoding less than this takes less time than the requests for its run and its receipt.
WORTH_A_TASK = 16 << 20
_MOST_PIECES = 1000
_MOST_BYTES = 128 << 20


def packs_of(sizes: Sequence[int | None], least_bytes: int = 0) -> list[range]:
    """Group neighbours: of many pieces, at least ``least_bytes``. A piece of unknown size stays alone."""
    most_pieces = min(_MOST_PIECES, len(sizes) // ENOUGH_TASKS)
    most_bytes = min(_MOST_BYTES, 2 * sum(filter(None, sizes)) // ENOUGH_TASKS)
    least_bytes *= len(sizes) > ENOUGH_TASKS
    packs, start, load = [], 0, 0
    for index, size in enumerate(sizes):
        weight = _MOST_BYTES + 1 if size is None else size
        is_full = index - start >= most_pieces or load + weight > most_bytes
        if index > start and is_full and (index - start >= _MOST_PIECES or load + weight >= least_bytes):
            packs.append(range(start, index))
            start, load = index, 0
        load += weight
    return [*packs, range(start, len(sizes))] if sizes else []
