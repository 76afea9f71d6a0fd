"""
The merge within encode: when a chunk would be gathered from too many runs, in reads too small to pay.

Each group of runs becomes one chain of runs that do not overlap. A pass reads and writes all data once,
and divides the number of overlapping runs by up to the budget's ``fan_in``.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain, count

import numpy as np

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.records import binary
from airflow_tfrecord.shuffle.buckets import Buckets, bucket_starts, depth_of, store_buckets
from airflow_tfrecord.shuffle.budget import LARGEST_RUN, Budget
from airflow_tfrecord.shuffle.runs import Run, write_sorted
from airflow_tfrecord.staging.names import SplitFolder, run_name
from airflow_tfrecord.staging.receipts import Receipts, WorkItem
from airflow_tfrecord.storage.location import Location

_TASK_BYTES = LARGEST_RUN // 2


def merge_runs(
    engine: Engine,
    title: str,
    area: SplitFolder,
    folder: Location,
    runs: list[Run],
    budget: Budget,
    *,
    shuffled: bool,
) -> tuple[Location, list[Run]]:
    """Return the folder and the runs to read from: the given ones, or merged ones within ``area``."""
    chains = [[run] for run in runs]
    for level in count(1):
        if depth_of(runs) <= budget.fan_in:
            break
        tasks: dict[str, WorkItem] = {}
        groups = []
        for group in _groups(chains, budget.fan_in):
            size, examples = sum(run.record_bytes for run in group), sum(run.count for run in group)
            parts = math.ceil(max(size / _TASK_BYTES, 1.25 * examples / budget.entries))
            starts = bucket_starts(group, parts, shuffled=shuffled)
            pages = store_buckets(area.buckets, folder, group, starts)
            names = [f"{pages.name}-{bucket}" for bucket in range(len(starts))]
            tasks |= {
                name: WorkItem((name, pages, i), size // len(starts) // 8) for i, name in enumerate(names)
            }
            groups.append(names)
        folder = area.merged(level)
        receipts = Receipts(folder, list[Run], "encode", partial(are_intact, folder))
        merged = receipts.collect(engine, f"{title}, pass {level}", partial(_merge, folder, budget), tasks)
        by_name = dict(zip(tasks, merged, strict=True))
        chains = [[run for name in names for run in by_name[name]] for names in groups]
        runs = list(chain.from_iterable(chains))
        if len(chains) <= budget.fan_in:
            break
    return folder, runs


def are_intact(folder: Location, runs: Sequence[Run]) -> bool:
    """Whatever is read of a run is checked then, so one that nothing has touched need not be read now."""
    return all(run.file.is_untouched_in(folder) or run.file.is_intact_in(folder) for run in runs)


def _groups(chains: list[list[Run]], fan_in: int) -> list[list[Run]]:
    """Group the chains so that this pass, any later one and the last reader all merge as many."""
    rounds = next(rounds for rounds in count(2) if fan_in**rounds >= len(chains))
    size = min(fan_in, math.ceil(len(chains) ** (1 / rounds)))
    return [list(chain.from_iterable(chains[at : at + size])) for at in range(0, len(chains), size)]


def _merge(folder: Location, budget: Budget, task: tuple[str, Location, int]) -> list[Run]:
    name, pages, bucket = task
    merger = Buckets(pages, budget).merger(bucket)
    runs: list[Run] = []
    for merged in merger:
        cuts = binary.cuts_every(LARGEST_RUN, binary.offsets_for(merged.entries["size"]))
        for picks in np.split(np.arange(len(merged.entries)), cuts):
            buffers = chain.from_iterable(chunk.buffers for chunk in merger.chunks(merged, picks))
            runs.append(write_sorted(folder, run_name(name, len(runs)), merged.entries.take(picks), buffers))
            report(Advanced(len(picks)))
    return runs
