"""The order of the stages, of which ``build``, ``export`` and each task run a part."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_tfrecord.engine.engine import Engine
    from airflow_tfrecord.staging.results import (
        Build,
        EncodedSplit,
        FinalizedSplit,
        PlannedSplit,
        WrittenSplit,
    )

log = logging.getLogger(__name__)

STAGES = ("prepare", "analyze", "encode", "plan", "write", "finalize", "publish")


@dataclass(frozen=True)
class Stages:
    """
    The stages between prepare and publish, for some ``splits`` of a build.

    :param transform: The spec's, which only analyzers of the user's own need.
    :param shard_names: Names an export's shards, given their number.
    """

    engine: Engine
    splits: Sequence[str]
    transform: Callable[[Any], Any] | None = None
    shard_names: Callable[[int], list[str]] | None = None

    def run(
        self, build: Build, given: Sequence[Any] = (), first: str = "", last: str = "finalize"
    ) -> list[Any]:
        """Run from the ``first`` stage to the ``last``. The first takes the build, or what is ``given``."""
        from airflow_tfrecord.schema.privacy import hiding
        from airflow_tfrecord.staging.unchanged import UNCHANGED, unchanged

        if earlier := unchanged(build):
            log.info("%s", UNCHANGED)
            return earlier.results(last, build, self.splits)
        results, first = list(given) or [build], first or ("analyze" if self.transform else "encode")
        # Bad input shows in encoding, so no shard is written before all splits are through it.
        with build.area.giving_up_on_failure(), hiding(build.private):
            for stage in STAGES[STAGES.index(first) : STAGES.index(last) + 1]:
                results = getattr(self, f"_{stage}")(results)
        return results

    def _analyze(self, builds: list[Build]) -> list[Build]:
        from airflow_tfrecord.stages.analyze import analyze_dataset

        return [analyze_dataset(build, self.engine, self.transform) for build in builds]

    def _encode(self, builds: list[Build]) -> list[EncodedSplit]:
        from airflow_tfrecord.stages.encode import encode_split

        return [encode_split(build, split, self.engine) for build in builds for split in self.splits]

    def _plan(self, splits: list[EncodedSplit]) -> list[PlannedSplit]:
        from airflow_tfrecord.stages.plan import plan_shards

        return [plan_shards(split, self.shard_names) for split in splits]

    def _write(self, splits: list[PlannedSplit]) -> list[WrittenSplit]:
        from airflow_tfrecord.stages.write import write_shards

        return write_shards(splits, self.engine)

    def _finalize(self, splits: list[WrittenSplit]) -> list[FinalizedSplit]:
        from airflow_tfrecord.stages.finalize import finalize_split

        return list(map(finalize_split, splits))
