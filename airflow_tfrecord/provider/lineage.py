"""What the operators tell OpenLineage. Only that provider calls this, so only then is it imported."""

from typing import Any

from airflow.providers.common.compat.openlineage.facet import (
    Dataset,
    SchemaDatasetFacet,
    SchemaDatasetFacetFields,
)
from airflow.providers.openlineage.extractors import OperatorLineage

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.schema.layout import Group, describe
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.object_store import split_url


def lineage_of(build: Build, stage: str) -> Any:
    """Report the folders that a build read and, once it is published, its dataset with the schema."""
    outputs = [_output(build.version_dir)] if stage == "publish" else []
    outputs += [_dataset(build.version_dir.url)] if stage == "export" else []
    return OperatorLineage(inputs=[_dataset(url) for url in build.inputs], outputs=outputs)


def _output(version_dir: Location) -> Any:
    from openlineage.client.facet_v2 import dataset_version_dataset

    layout = Version.open(version_dir).layout
    fields = layout.fields.items() if isinstance(layout, Group) else ()
    schema = SchemaDatasetFacet(
        fields=[SchemaDatasetFacetFields(name=n, type=describe(node)) for n, node in fields]
    )
    version = dataset_version_dataset.DatasetVersionDatasetFacet(datasetVersion=version_dir.name)
    return _dataset(version_dir.parent.url, schema=schema, version=version)


def _dataset(url: str, **facets: Any) -> Any:
    """Name a folder as OpenLineage's conventions do."""
    if url.startswith("/"):
        return Dataset(namespace="file", name=url, facets=facets)
    bucket, name = split_url(url)
    return Dataset(namespace=f"{url.partition('://')[0]}://{bucket}", name=name or "/", facets=facets)
