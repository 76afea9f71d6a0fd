"""Gathering the statistics of some units again, without the rows that turned out to repeat a key."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.pipeline.encoding.unit import UnitEncoder
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit
from airflow_tfrecord.stages.encode.duplicates import DroppedRows
from airflow_tfrecord.staging.names import SplitFolder, statistics_name
from airflow_tfrecord.staging.receipts import Receipts, Work, WorkItem, collect_together
from airflow_tfrecord.storage.checked import Stored, content_hash, read_checked, write_checked
from airflow_tfrecord.storage.location import Location

# A file of dropped rows, and the bytes in it that are about one unit.
_Range = tuple[str, int, int]


class Pack(NamedTuple):
    """Units that were encoded together, of which the ``first`` has that index in its split."""

    encoder: UnitEncoder
    first: int
    units: list[Unit]


def recount(
    engine: Engine,
    area: SplitFolder,
    runs: Location,
    packs: Sequence[tuple[Pack, Stored]],
    dropped: Sequence[DroppedRows],
) -> list[Stored]:
    """Put each pack's accumulators into the split's folder. Only packs with dropped rows are read again."""
    folder, ranges = area.statistics, defaultdict[int, list[_Range]](list)
    for rows in dropped:
        for unit, start, stop in rows.ranges:
            ranges[unit].append((rows.file.name, start, stop))
    tasks: dict[int, dict[str, WorkItem]] = defaultdict(dict)
    for (encoder, first, units), stored in packs:
        own = [each for unit in range(first, first + len(units)) for each in ranges[unit]]
        name, size = content_hash(first, stored, own), sum(unit.size or 0 for unit in units)
        tasks[id(encoder)][name] = WorkItem((name, first, units, stored, own), size if own else stored.size)
    receipts = Receipts(folder, Stored, "encode", lambda file: file.is_intact_in(folder))
    encoders = {id(pack.encoder): pack.encoder for pack, _ in packs}
    works = [Work(receipts, partial(_kept, encoders[key], runs, folder), own) for key, own in tasks.items()]
    title = f"Counting the kept rows of {packs[0][0].encoder.split}"
    return [file for files in collect_together(engine, title, works) for file in files]


def _kept(
    encoder: UnitEncoder,
    runs: Location,
    folder: Location,
    task: tuple[str, int, list[Unit], Stored, list[_Range]],
) -> Stored:
    name, first, units, stored, ranges = task
    if ranges:
        parts = folder.each(lambda each: (folder / each[0]).read(*each[1:]), ranges)
        rows = np.frombuffer(b"".join(parts), np.int64) - first * ROWS_OF_A_UNIT
        saved = encoder.statistics_without(units, np.sort(rows))
    else:
        saved = read_checked(runs, stored, "encode")
    return write_checked(folder, statistics_name(name), [saved])
