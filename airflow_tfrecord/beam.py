"""Writing from inside your own Beam pipeline. Importing this module imports Beam."""

from __future__ import annotations

import copy
import dataclasses
import secrets
from typing import Any, Self

import apache_beam as beam

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.exporting.files import ExportInfo, export_area, export_on, recipe_of
from airflow_tfrecord.pipeline.collecting import keep
from airflow_tfrecord.pipeline.declarations import Declarations, declared_features
from airflow_tfrecord.pipeline.scan_unit import UnitScanner
from airflow_tfrecord.schema.privacy import KEY
from airflow_tfrecord.sources.beam import Collected
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.export import SPLIT, ExportSpec
from airflow_tfrecord.stages.build import build_on
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.results import PublishedDataset, SplitInfo

__all__ = ["ExportTFRecord", "WriteSplit"]


@dataclasses.dataclass
class _Dataset:
    """What the transforms for the splits of one version share."""

    spec: DatasetSpec
    area: Area
    pipelines: dict[str, Any] = dataclasses.field(default_factory=dict)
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
        self._split = split
        self._dataset = _Dataset(spec, Recipe.of_dataset(spec).area(secrets.token_hex()))

    def with_split(self, split: str) -> Self:
        """Return the transform for another split of the same version."""
        spec = self._dataset.spec
        self._dataset.spec = dataclasses.replace(spec, splits={**spec.splits, split: Collected()})
        other = copy.copy(self)
        other._split, other.label = split, f"WriteSplit({split})"
        return other

    def expand(self, elements: Any) -> Any:
        spec, area = self._dataset.spec, self._dataset.area
        if self._dataset.pipelines.get(self._split) is elements.pipeline:
            raise InvalidSpecError(
                f'The split "{self._split}" is written twice. Flatten its PCollections first.'
            )
        self._dataset.pipelines[self._split], self._dataset.published = elements.pipeline, None
        return _keep(elements, self._split, Recipe.of_dataset(spec), area)

    def finalize(self) -> SplitInfo:
        """Shuffle, shard and publish the version with all of its splits, and return this one's info."""
        dataset = self._dataset
        dataset.published = dataset.published or build_on(Engine.of(dataset.spec), dataset.spec, dataset.area)
        return dataset.published.splits[self._split]


class ExportTFRecord(beam.PTransform):
    """
    Write a PCollection as plain TFRecord files. Once the pipeline has run, call ``finalize``.

    An element is a dict, an Example, a list of Examples, a SequenceExample or bytes, alone or after a key.

    :param settings: The arguments of ``airflow_tfrecord.export``, but for ``source``.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._spec = ExportSpec(source=Collected(), **settings)
        self._area = export_area(self._spec, secrets.token_hex())
        self._pipeline = None
        self._info: ExportInfo | None = None

    def expand(self, elements: Any) -> Any:
        if self._pipeline is elements.pipeline:
            raise InvalidSpecError("This export is applied twice. Flatten its PCollections first.")
        self._pipeline, self._info = elements.pipeline, None
        return _keep(elements, SPLIT, recipe_of(self._spec), self._area)

    def finalize(self) -> ExportInfo:
        """Write the shards and then the marker, and return their info."""
        self._info = self._info or export_on(Engine.of(self._spec), self._spec, self._area)
        return self._info


def _keep(elements: Any, split: str, recipe: Recipe, area: Area) -> Any:
    features = declared_features(recipe.spec.features)
    declared = Declarations.of(features, takes_payloads=recipe.settings.record_format.takes_whole)
    source = recipe.spec._sources[(split,)]
    scanning = UnitScanner(
        source, declared.types, declared.objects_in(source), area.spool, recipe.spec.max_bad_records
    )
    context = (
        WorkerContext.of(
            recipe.destination, area.jobs, (), private=[*own, KEY] if (own := recipe.settings.private) else ()
        )
        .for_job(split)
        .open()
    )
    receipt = area.collected(split)
    # That of an earlier pipeline must not stand for this one.
    receipt.delete()
    return keep(elements, context, scanning, receipt)
