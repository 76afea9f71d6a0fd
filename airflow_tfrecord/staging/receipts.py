"""Resuming: work with a valid receipt is not done again, and a job has succeeded when all of it has one."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from airflow_tfrecord.engine.engine import Engine, Job
from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.staging.names import receipt_in
from airflow_tfrecord.storage.checked import fingerprint, read_sealed, seal
from airflow_tfrecord.storage.location import Location

log = logging.getLogger(__name__)

R = TypeVar("R")


class Task(NamedTuple):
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
        tasks: Mapping[str, Task],
        *,
        noun: str = "units",
        is_bookkeeping: bool = False,
    ) -> list[R]:
        """Do the tasks that lack a valid receipt, and return the receipts of all, in order."""
        stored = self.folder.files()
        old = [name for name in tasks if self.location(name).name in stored]
        receipts = dict(zip(old, self.folder.each(self.read_valid, old), strict=True))
        for name in old:
            if receipts[name] is None:
                self.location(name).delete(stored[self.location(name).name].identity)
        due = {name: task for name, task in tasks.items() if receipts.get(name) is None}
        if len(due) < len(tasks):
            log.info("%s: kept %d of %d %s", title, len(tasks) - len(due), len(tasks), noun)
        examples = [task.examples for task in due.values()]
        engine.run(
            Job(
                title,
                partial(_do_and_sign, work, self.folder),
                [(name, task.item) for name, task in due.items()],
                [task.size for task in due.values()],
                None if None in examples else sum(filter(None, examples)),
                is_bookkeeping,
                key=fingerprint(self.folder, list(tasks)),
                count_done=lambda: len(
                    self.folder.files().keys() & {self.location(name).name for name in due}
                ),
            )
        )
        receipts.update(zip(due, self.folder.each(self.read, due), strict=True))
        return [self.required(name, receipts[name]) for name in tasks]

    def required(self, name: str, receipt: R | None) -> R:
        if receipt is None:
            raise StagingError(
                f"{self.location(name)}, or a file that it lists, is gone or damaged.", self.stage
            )
        return receipt


def _do_and_sign(work: Callable[[Any], object], folder: Location, task: tuple[str, Any]) -> None:
    name, item = task
    receipt = receipt_in(folder, name)
    # A runner may repeat work that was finished. If it runs twice at once, the first receipt stands, so
    # that both tries go on from one result.
    if receipt.stat() is None:
        receipt.create(seal(work(item)))
