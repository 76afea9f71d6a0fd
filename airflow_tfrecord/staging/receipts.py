"""Resuming: work with a valid receipt is not done again, and a job has succeeded when all of it has one."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from airflow_tfrecord.engine.engine import Engine, Job
from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.staging.names import receipt_in
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.storage.checked import content_hash, read_sealed, seal
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.location import Location

log = logging.getLogger(__name__)

R = TypeVar("R")
T = TypeVar("T")


class WorkItem(NamedTuple):
    """An item of work, about how many bytes it holds, and how many examples."""

    item: Any
    size: int | None
    examples: int | None = None


@dataclass(frozen=True)
class Receipts(Generic[R]):
    """The receipts in a folder. One is valid if the files that it speaks of ``are_intact``."""

    folder: Location
    kind: type[R]
    stage: str
    are_intact: Callable[[R], bool] = lambda receipt: True

    def location(self, name: str) -> Location:
        return receipt_in(self.folder, name)

    def read(self, name: str) -> R | None:
        return read_sealed(self.location(name), self.kind)

    def read_valid(self, name: str) -> R | None:
        receipt = self.read(name)
        return receipt if receipt is not None and self.are_intact(receipt) else None

    def collect(
        self,
        engine: Engine,
        title: str,
        work: Callable[[Any], R],
        tasks: Mapping[str, WorkItem],
        *,
        noun: str = "units",
        is_bookkeeping: bool = False,
    ) -> list[R]:
        """Do the tasks that lack a valid receipt, and return the receipts of all, in order."""
        works = [Work(self, work, tasks)]
        return collect_together(engine, title, works, noun=noun, is_bookkeeping=is_bookkeeping)[0]

    def valid_among(self, names: Iterable[str]) -> dict[str, R]:
        """Return the valid receipts of some tasks, and delete those that are not."""
        stored = self.folder.files()
        old = [name for name in names if self.location(name).name in stored]
        receipts = dict(zip(old, self.folder.each(self.read_valid, old), strict=True))
        for name in old:
            if receipts[name] is None:
                self.location(name).delete(stored[self.location(name).name].identity)
        return {name: receipt for name, receipt in receipts.items() if receipt is not None}

    def required(self, name: str, receipt: R | None) -> R:
        if receipt is None:
            raise StagingError(
                f"{self.location(name)}, or a file that it lists, is gone or damaged.", self.stage
            )
        return receipt


@dataclass(frozen=True)
class Work(Generic[R]):
    """Some tasks, the function that does one, and where their receipts go, which may be the cache."""

    receipts: Receipts[R]
    do: Callable[[Any], R]
    tasks: Mapping[str, WorkItem]
    kept_are_cache_hits: bool = False


def collect_together(
    engine: Engine, title: str, works: Sequence[Work[R]], *, noun: str = "units", is_bookkeeping: bool = False
) -> list[list[R]]:
    """Do all that is due in one job, which keeps the workers busy, and return the receipts of each work."""
    found = [work.receipts.valid_among(work.tasks) for work in works]
    due = [[name for name in work.tasks if name not in kept] for work, kept in zip(works, found, strict=True)]
    if kept := sum(map(len, found)):
        log.info("%s: kept %d of %d %s", title, kept, kept + sum(map(len, due)), noun)
        hits = (len(each) for work, each in zip(works, found, strict=True) if work.kept_are_cache_hits)
        engine.note_cache_hits(sum(hits))
    tasks = [(index, name, works[index].tasks[name]) for index, names in enumerate(due) for name in names]
    examples = [task.examples for _, _, task in tasks]

    def count_done() -> int:
        return sum(
            len(work.receipts.folder.files().keys() & {work.receipts.location(name).name for name in names})
            for work, names in zip(works, due, strict=True)
        )

    engine.run(
        Job(
            title,
            partial(_do_and_sign, [(work.do, work.receipts.folder) for work in works]),
            [(index, name, task.item) for index, name, task in tasks],
            [task.size for _, _, task in tasks],
            None if None in examples else sum(filter(None, examples)),
            is_bookkeeping,
            key=content_hash([(work.receipts.folder, list(work.tasks)) for work in works]),
            count_done=count_done,
        )
    )
    collected = []
    for work, receipts, names in zip(works, found, due, strict=True):
        made = dict(zip(names, work.receipts.folder.each(work.receipts.read, names), strict=True))
        collected.append(
            [work.receipts.required(name, receipts.get(name, made.get(name))) for name in work.tasks]
        )
    return collected


def map_over(
    engine: Engine,
    title: str,
    receipts: Receipts[list[R]],
    work: Callable[[Sequence[T]], list[R]],
    items: Sequence[T],
    sizes: Sequence[int],
) -> list[R]:
    """Do bookkeeping that gives a result for each item: in the task, unstored, if there is little of it."""
    if not engine.is_worth_a_job(sum(sizes)):
        return work(items)
    packs = [slice(pack.start, pack.stop) for pack in packs_of(sizes)]
    tasks = {fingerprint(title, items[pack]): WorkItem(items[pack], sum(sizes[pack])) for pack in packs}
    return list(chain.from_iterable(receipts.collect(engine, title, work, tasks, noun="parts")))


def sign(folder: Location, name: str, receipt: object) -> None:
    """Store a receipt. Of two tries that run at once the first stands, so that both go on from one result."""
    receipt_in(folder, name).create(seal(receipt))


def _do_and_sign(works: list[tuple[Callable[[Any], object], Location]], task: tuple[int, str, Any]) -> None:
    index, name, item = task
    do, folder = works[index]
    # A runner may repeat work that was finished.
    if receipt_in(folder, name).stat() is None:
        sign(folder, name, do(item))
