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
from airflow_tfrecord.exporting.files import ExportInfo, export_area, export_on
from airflow_tfrecord.sources.beam import Collected
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.export import SPLIT, ExportSpec
from airflow_tfrecord.stages.build import build_on
from airflow_tfrecord.stages.prepare.collecting import keep
from airflow_tfrecord.stages.prepare.declarations import Declarations
from airflow_tfrecord.stages.prepare.scan import collected_name
from airflow_tfrecord.stages.prepare.scan_unit import Reading
from airflow_tfrecord.staging import prepared as staging
from airflow_tfrecord.staging.results import PublishedDataset, SplitInfo
from airflow_tfrecord.storage.location import Location

__all__ = ["ExportTFRecord", "WriteSplit"]


@dataclasses.dataclass
class _Dataset:
    """What the transforms for the splits of one version share."""

    spec: DatasetSpec
    area: Location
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
        if self._dataset.pipelines.get(self._split) is elements.pipeline:
            raise InvalidSpecError(
                f'The split "{self._split}" is written twice. Flatten its PCollections first.'
            )
        self._dataset.pipelines[self._split], self._dataset.published = elements.pipeline, None
        return _keep(elements, self._split, spec, staging.version_folder(spec), area, takes_payloads=False)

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
        output = Location.parse(self._spec.output)
        return _keep(elements, SPLIT, self._spec.as_dataset(), output, self._area, takes_payloads=True)

    def finalize(self) -> ExportInfo:
        """Write the shards and then the marker, and return their info."""
        self._info = self._info or export_on(Engine.of(self._spec.as_dataset()), self._spec, self._area)
        return self._info


def _keep(
    elements: Any, split: str, spec: DatasetSpec, target: Location, area: Location, *, takes_payloads: bool
) -> Any:
    declared, source = Declarations.of(spec.features, takes_payloads=takes_payloads), spec.splits[split]
    reading = Reading(
        source, declared.types, declared.objects_in(source), area / "spool", spec.max_bad_records
    )
    context = WorkerContext.of(target, area, ()).for_job(split).open()
    receipt = area / "scan" / f"{collected_name(split)}.json"
    # That of an earlier pipeline must not stand for this one.
    receipt.delete()
    return keep(elements, context, reading, receipt)
