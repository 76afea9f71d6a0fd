"""How a worker's memory is shared out. No size that follows from it changes a byte of the result."""

from dataclasses import dataclass
from itertools import count, takewhile

from airflow_tfrecord.spec.limits import DEFAULT_WORKER_MEMORY, LEAST_WORKER_MEMORY

# The interpreter with Beam and Arrow, one batch on its way through the encoder, and an upload's buffers.
_FIXED_BYTES = 464_000_000
# Below this, a request costs more than the bytes that it brings.
_SMALLEST_READ = 256 << 10
# A run's offsets have 32 bits.
LARGEST_RUN = 1 << 30
# What the least budget leaves for DuckDB, which also takes memory that it does not count.
_LEAST_QUERY_BYTES = 160_000_000


@dataclass(frozen=True)
class Budget:
    """
    The most that a worker holds at once.

    :param run_bytes: Of records to be sorted into a run.
    :param chunk_bytes: Of records gathered from runs.
    :param entries: Of index entries to be merged.
    :param fan_in: The most runs that a chunk is gathered from.
    :param query_limits: What DuckDB may use. A smaller budget has the start of the same series.
    """

    run_bytes: int
    chunk_bytes: int
    entries: int
    fan_in: int
    query_limits: tuple[int, ...] = (_LEAST_QUERY_BYTES,)

    @classmethod
    def of(cls, memory: int | None) -> "Budget":
        memory = memory or DEFAULT_WORKER_MEMORY
        # Sorting copies the records, and the allocator gives freed memory back late.
        run_bytes = min(LARGEST_RUN, (memory - _FIXED_BYTES) // 4)
        chunk_bytes = run_bytes // 4
        most = _LEAST_QUERY_BYTES + max(0, memory - LEAST_WORKER_MEMORY) * 2 // 3
        limits = takewhile(lambda limit: limit <= most, (_LEAST_QUERY_BYTES * 8**n // 5**n for n in count()))
        return cls(
            run_bytes, chunk_bytes, chunk_bytes // 64, chunk_bytes // _SMALLEST_READ + 1, tuple(limits)
        )
