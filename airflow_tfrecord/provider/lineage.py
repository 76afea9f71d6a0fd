"""What the operators tell OpenLineage. Only that provider calls this, so only then is it imported."""

from typing import Any

from airflow.providers.common.compat.openlineage.facet import (
    Dataset,
    SchemaDatasetFacet,
    SchemaDatasetFacetFields,
)
from airflow.providers.openlineage.extractors import OperatorLineage

from airflow_tfrecord.storage.object_store import split_url
from airflow_tfrecord.tasks.task import Lineage


def lineage_of(lineage: Lineage) -> Any:
    """Report the folders that a build read and, once it is published, its dataset with the schema."""
    outputs = [_dataset(lineage.output, **_facets(lineage))] if lineage.output else []
    return OperatorLineage(inputs=[_dataset(url) for url in lineage.inputs], outputs=outputs)


def _facets(lineage: Lineage) -> dict[str, Any]:
    from openlineage.client.facet_v2 import dataset_version_dataset

    if lineage.version is None:
        return {}
    fields = [SchemaDatasetFacetFields(name=name, type=kind) for name, kind in lineage.types.items()]
    return {
        "schema": SchemaDatasetFacet(fields=fields),
        "version": dataset_version_dataset.DatasetVersionDatasetFacet(datasetVersion=lineage.version),
    }


def _dataset(url: str, **facets: Any) -> Any:
    """Name a folder as OpenLineage's conventions do."""
    if url.startswith("/"):
        return Dataset(namespace="file", name=url, facets=facets)
    bucket, name = split_url(url)
    return Dataset(namespace=f"{url.partition('://')[0]}://{bucket}", name=name or "/", facets=facets)
