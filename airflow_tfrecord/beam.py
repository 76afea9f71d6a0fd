"""Writing from inside your own Beam pipeline. Importing this module imports Beam."""

from __future__ import annotations

import copy
import dataclasses
import secrets
from typing import Any, Self

import apache_beam as beam

from airflow_tfrecord.engine.workplace import Workplace
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.beam import Collected
from airflow_tfrecord.spec import DatasetSpec
from airflow_tfrecord.stages import staging
from airflow_tfrecord.stages.build import build_in
from airflow_tfrecord.stages.collecting import keep
from airflow_tfrecord.stages.declarations import Declarations
from airflow_tfrecord.stages.results import PublishedDataset, SplitInfo
from airflow_tfrecord.stages.survey import collected_name
from airflow_tfrecord.stages.survey_unit import Reading
from airflow_tfrecord.storage.location import Location

__all__ = ["WriteSplit"]


@dataclasses.dataclass
class _Dataset:
    """What the transforms for the splits of one version share."""

    spec: DatasetSpec
    area: Location
    applied: set[str] = dataclasses.field(default_factory=set)
    published: PublishedDataset | None = None


class WriteSplit(beam.PTransform):
    """
    Write a PCollection of ``(key, example)`` as a split. Once the pipeline has run, call ``finalize``.

    :param split: The name of the split.
    :param settings: The arguments of ``DatasetSpec``, but for its sources.
    """

    def __init__(self, *, split: str = "train", **settings: Any) -> None:
        super().__init__(f"WriteSplit({split})")
        spec = DatasetSpec(splits={split: Collected()}, **settings)
        spec._check_strings(rendered=True)
        self._split = split
        self._dataset = _Dataset(spec, staging.staging_folder(spec, secrets.token_hex()))

    def with_split(self, split: str) -> Self:
        """Return the transform for another split of the same version."""
        spec = self._dataset.spec
        self._dataset.spec = dataclasses.replace(spec, splits={**spec.splits, split: Collected()})
        other = copy.copy(self)
        other._split, other.label = split, f"WriteSplit({split})"
        return other

    def expand(self, elements: Any) -> Any:
        spec, area = self._dataset.spec, self._dataset.area
        if self._split in self._dataset.applied:
            raise InvalidSpecError(
                f'The split "{self._split}" is written twice. Flatten its PCollections first.'
            )
        self._dataset.applied.add(self._split)
        declared = Declarations.of(spec.features)
        reading = Reading(Collected(), declared.types, declared.objects, area / "spool", spec.max_bad_records)
        workplace = Workplace.of(staging.version_folder(spec), area, ()).for_job(self._split).open()
        return keep(elements, workplace, reading, area / "survey" / f"{collected_name(self._split)}.json")

    def finalize(self) -> SplitInfo:
        """Shuffle, shard and publish the version with all of its splits, and return this one's info."""
        dataset = self._dataset
        dataset.published = dataset.published or build_in(dataset.area, dataset.spec)
        return dataset.published.splits[self._split]
