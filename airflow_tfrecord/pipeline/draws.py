"""
Finding, for each class, the draw of its row with some rank. Rows below that draw are so many exactly.

The rows are partitioned by their draws, and not by their classes, as one class may have nearly all of them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.exchange import Exchange, Partition, Piece
from airflow_tfrecord.spec.limits import MAX_CLASSES

_NEVER = 2**64 - 1
_COUNT = f"SELECT class, count(DISTINCT draw) FROM draws GROUP BY class LIMIT {MAX_CLASSES + 1}"
_PICK = """
    SELECT cut, draw
    FROM (
        SELECT *, row_number() OVER (PARTITION BY class ORDER BY draw) - 1 AS rank
        FROM (SELECT DISTINCT class, draw FROM draws)
    )
    JOIN (SELECT unnest($cuts) AS cut, unnest($classes::UBIGINT[]) AS class, unnest($ranks) AS rank)
    USING (class, rank)
"""


@dataclass(frozen=True)
class Draws:
    """
    Rows that each have a ``class`` and a ``draw``, in partitions that are in the order of their draws.

    :param counts: For each partition, its classes and their numbers of rows.
    :param totals: The number of rows of each class, in the order of the classes.
    """

    exchange: Exchange
    title: str
    partitions: Sequence[list[Piece]]
    counts: list[pa.RecordBatch]
    totals: dict[int, int]

    @classmethod
    def count(cls, exchange: Exchange, title: str, partitions: Sequence[list[Piece]], too_many: str) -> Self:
        """Count each class, or stop with ``too_many``, in which ``#`` stands for the limit."""
        found = exchange.query(title, _COUNT, [Partition({"draws": pieces}) for pieces in partitions])
        totals = Counter[int]()
        for counts in found:
            totals.update(dict(zip(counts[0].to_pylist(), counts[1].to_pylist(), strict=True)))
            if len(totals) > MAX_CLASSES:
                raise BadInputError(too_many.replace("#", f"{MAX_CLASSES:,}", 1))
        return cls(exchange, title, partitions, found, dict(sorted(totals.items())))

    def at(self, ranks: NDArray[np.int64]) -> NDArray[np.uint64]:
        """Return the draws at some ranks, which come in a row for each class. Past its end is the highest."""
        classes, ranks, picks = np.array(list(self.totals), np.uint64), ranks.copy(), []
        for pieces, counts in zip(self.partitions, self.counts, strict=True):
            sizes = np.zeros((len(ranks), 1), np.int64)
            sizes[classes.searchsorted(counts[0].to_numpy()), 0] = counts[1].to_numpy()
            if len(here := np.flatnonzero((ranks >= 0) & (ranks < sizes))):
                wanted = {
                    "cuts": here,
                    "classes": classes[here // ranks.shape[1]],
                    "ranks": ranks.ravel()[here],
                }
                picks.append(
                    Partition({"draws": pieces}, {name: own.tolist() for name, own in wanted.items()})
                )
            ranks -= sizes
        draws = np.full(ranks.size, _NEVER, np.uint64)
        for picked in self.exchange.query(self.title, _PICK, picks):
            draws[picked["cut"].to_numpy()] = picked["draw"].to_numpy()
        return draws.reshape(ranks.shape)
