"""The list of the rows that steps have dropped, as the file that a version gets."""

from collections.abc import Iterator, Sequence
from functools import partial

from airflow_tfrecord.catalog.manifest import DROPPED
from airflow_tfrecord.pipeline.exchange import Exchange, Partition, Piece, answer
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.receipts import Receipts, WorkItem
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.fingerprint import fingerprint

_TITLE = "Listing the dropped rows"


def write_dropped(exchange: Exchange, by_step: Sequence[list[Piece]]) -> tuple[str, Stored] | None:
    """Stage each step's lines in input order. Return the name of their folder, and the file."""
    if not any(by_step):
        return None
    area, name = exchange.area, fingerprint(DROPPED, by_step)
    receipts = Receipts(area.exchange, Stored, "prepare", lambda file: file.is_intact_in(area.dropped(name)))
    item = WorkItem((name, list(filter(None, by_step))), sum(16 * p.rows for own in by_step for p in own))
    work = partial(_write, area, exchange.budget)
    [file] = receipts.collect(exchange.engine, _TITLE, work, {name: item}, is_bookkeeping=True)
    return name, Stored(file.name, file.size, file.crc32c)


def _write(area: Area, budget: Budget, item: tuple[str, list[list[Piece]]]) -> Stored:
    name, by_step = item

    def chunks() -> Iterator[bytes]:
        for pieces in by_step:
            sql, lines = "SELECT line FROM lines ORDER BY number, line", Partition({"lines": pieces})
            for batch in answer(area.exchange, budget, _TITLE, sql, lines):
                yield "".join(f"{line}\n" for line in batch["line"].to_pylist()).encode()

    return write_checked(area.dropped(name), DROPPED, chunks())
