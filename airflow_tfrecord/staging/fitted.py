"""A spec's transform in the staging area: traced by prepare, fitted by analyze, and applied by encode."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.labels import meanings
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Leaf, Node, Repeated, leaves
from airflow_tfrecord.spec.dataset import SHORT_NAMES
from airflow_tfrecord.storage.checked import fingerprint, read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.fitted import FittedTransform, from_files


@dataclass(frozen=True)
class StagedTransform:
    """Where a fitted transform is staged. It may be large, so each worker reads it for itself."""

    location: Location

    @classmethod
    def store(cls, folder: Location, fitted: FittedTransform) -> "StagedTransform":
        files = fitted._files()
        staged = cls.named(folder, fingerprint(files))
        staged.location.write([seal(files)])
        return staged

    @classmethod
    def named(cls, folder: Location, content: str) -> "StagedTransform":
        return cls(folder / "analysis" / f"{content}.json")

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


def features_for(fitted: FittedTransform, empty: Container[str] = ()) -> dict[str, Any]:
    """Declare the columns that another dataset must read as the fitted one did, or has ``empty``."""
    from airflow_tfrecord.schema.connectors import connector_of

    features = {}
    for name, node in fitted._graph.columns_for(fitted._graph.outputs.values()).fields.items():
        leaf = node.item if isinstance(node, Repeated) else node
        kind = leaf.type if isinstance(leaf, Leaf) else None
        if kind == "label":
            features[name] = connector_of(node)
        elif kind in SHORT_NAMES and (name in empty or kind not in ("int64", "bool")):
            features[name] = kind
    return features


def labels_named_by_numbers(
    fitted: FittedTransform, columns: Iterable[tuple[str, Profile]]
) -> dict[str, Node]:
    """Return the fitted labels whose numbers here are names, which a ClassLabel would take for ids."""
    needed = fitted._graph.columns_for(fitted._graph.outputs.values()).fields
    return {
        name: needed[name]
        for name, column in columns
        if name in needed
        and (column.item or column.single or column).evidence.keys() & {Evidence.INT64, Evidence.FLOAT32}
        and any(
            leaf.numbers_are_names and meanings(leaf.names) != list(range(leaf.num_classes))
            for _, leaf, _ in leaves(needed[name])
        )
    }
