"""What the stages are asked to make. A dataset's spec and an export's each come down to one of these."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from airflow_tfrecord.catalog.versions import dataset_folder
from airflow_tfrecord.commit import existing
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.declarations import fill_as_text
from airflow_tfrecord.sources.base import Output
from airflow_tfrecord.sources.output import output_of
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.spec.publishing import Publishing
from airflow_tfrecord.spec.shared import PREVIOUS, Spec
from airflow_tfrecord.splitting.rule import Rule
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.names import Area, Staging
from airflow_tfrecord.staging.settings import Settings
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.location import Location

# These change how the work is done, and not what it is.
NOT_IN_IDENTITY = ("data_dir", "workers", "runner", "worker_memory", "overwrite")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """
    Shards to make.

    :param spec: The sources, their features, and where to run.
    :param destination: The folder that the shards are for.
    :param settings: What the stages after prepare need to know.
    :param output: The versions that are no input, although a source's path may include them.
    """

    spec: Spec
    destination: Location
    settings: Settings
    output: Output | None = None
    cache: DatasetCache | None = None
    decode_images: bool = False
    transform: Callable[[Any], Mapping[str, Any]] | None = None
    analyze_splits: Sequence[str] = ()
    transform_from: str | os.PathLike[str] | None = None
    schema_from: str | None = None
    rule: Rule | None = None

    @classmethod
    def of_dataset(cls, spec: DatasetSpec) -> Self:
        spec._check_strings(rendered=True)
        if spec.data_dir is None:
            raise InvalidSpecError(
                "The spec has no data_dir. Only Airflow's tasks can take it from the site's config."
            )
        version_dir = dataset_folder(spec.data_dir, spec.name, spec.config, spec.conn_id) / spec.version
        settings: dict[str, Any] = {name: getattr(spec, name, None) for name in Settings.__struct_fields__}
        settings["ratios"] = {name: float(spec.ratios[name]) for name in sorted(spec.ratios)}
        settings["accept"] = sorted(spec.accept)
        settings["private"] = sorted(spec.private)
        settings["fill"] = fill_as_text(spec.fill)
        return cls(
            spec=spec,
            destination=version_dir,
            settings=Settings(**settings),
            output=output_of(spec),
            cache=DatasetCache.of(spec.cache_dir, spec.name, version_dir),
            decode_images=spec.decode_images,
            transform=spec.transform,
            analyze_splits=spec.analyze_splits if spec.transform else (),
            transform_from=spec.transform_from,
            schema_from=None if spec.schema_from is None else str(spec.schema_from),
            rule=spec.split_by._rule if spec.split_by else None,
        )

    @property
    def takes_other_transform(self) -> bool:
        """Whether it applies a transform that was fitted on some version other than the previous one."""
        return self.transform_from not in (None, PREVIOUS)

    @property
    def overwrite(self) -> bool:
        return Publishing.of(self.spec).final()[0]

    @property
    def checks(self) -> Checks:
        return Publishing.of(self.spec).final()[1]

    def check_replaceable(self, metadata: str | None) -> None:
        """Refuse, as early as that is known, to build a version that could not be published."""
        if self.settings.export is None:
            existing.check_replaceable(self.destination, metadata, overwrite=self.overwrite)

    def area(self, run: str, staging: Staging | None = None) -> Area:
        """Return where its work is kept, by default beside the versions. One run never clears another's."""
        identity = content_hash(encoded(self.spec, without=NOT_IN_IDENTITY), run)
        return (staging or Staging.of_version(self.destination)).area(identity)
