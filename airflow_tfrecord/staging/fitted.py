"""A spec's transform in the staging area: traced by prepare, fitted by analyze, and applied by encode."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.staging.names import BuildFolder
from airflow_tfrecord.storage.checked import content_hash, read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.fitted import FittedTransform, from_files


@dataclass(frozen=True)
class StagedTransform:
    """Where a fitted transform is staged. It may be large, so each worker reads it for itself."""

    location: Location

    @classmethod
    def store(cls, folder: BuildFolder, fitted: FittedTransform) -> "StagedTransform":
        files = fitted._files()
        staged = cls.named(folder, content_hash(files))
        staged.location.write([seal(files)])
        return staged

    @classmethod
    def named(cls, folder: BuildFolder, content: str) -> "StagedTransform":
        return cls(folder.transform(content))

    @property
    def content(self) -> str:
        return self.location.name.removesuffix(".json")

    def files(self) -> dict[str, bytes]:
        if (files := read_sealed(self.location, dict[str, bytes])) is None:
            raise StagingError(f"The staged file {self.location} is gone or damaged.", "analyze")
        return files

    @cached_property
    def fitted(self) -> FittedTransform:
        return from_files(self.files(), self.location.url)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location,)
