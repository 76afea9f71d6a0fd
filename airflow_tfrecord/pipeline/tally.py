"""How many rows and tokens each step of a build has kept, for its summary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from airflow_tfrecord.pipeline.exchange import Piece
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.pipeline.segment import KEPT
from airflow_tfrecord.steps.base import Step


@dataclass(frozen=True)
class Tally:
    """The ``notes`` on the steps that have run, in order, and the lines of the rows that each ``dropped``."""

    notes: list[str] = field(default_factory=list)
    dropped: list[list[Piece]] = field(default_factory=list)

    def add(self, plan: Plan, steps: Sequence[Step], given: int, results: Iterable[ScannedSource]) -> None:
        """Note what a segment has made of so many rows, and take its counts out of its ``results``."""
        counts = Counter[str]()
        for own in (scan.found.counts for scan in results):
            counts.update({name: own.pop(name) for name in list(own) if name.startswith(KEPT)})
        for index, step in enumerate(steps):
            kept, tokens = (counts[f"{KEPT}{index} {what}"] for what in ("rows", "tokens"))
            if not step.regrouper:
                self.note(
                    plan, step, f"kept {kept:,} of {given:,} rows{f', with {tokens:,} tokens' * bool(tokens)}"
                )
            given = kept

    def note(self, plan: Plan, step: Step, what: str) -> None:
        """Say what a step did, if the user wrote it."""
        for number in [number for number, own in enumerate(plan.source.steps, 1) if own is step][:1]:
            self.notes.append(f"{plan.title}: step {number}, {type(step).__name__}, {what}.")


def count_rows(scans: Iterable[ScannedSource]) -> int:
    """Return how many rows some inputs have now."""
    return sum(unit.num_rows for scan in scans for unit in scan.found.units)
