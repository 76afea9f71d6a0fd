"""Where a build's own versions are, which no source may take for its input."""

from airflow_tfrecord.sources.base import Output
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.storage.location import Location


def output_of(spec: DatasetSpec) -> Output | None:
    """Say where a spec's versions are, if it says so itself."""
    if spec.data_dir is None:
        return None
    data_dir = Location.parse(spec.data_dir, spec.conn_id)
    return Output(
        data_dir, spec.name, data_dir / "/".join(filter(None, (spec.name, spec.config, spec.version)))
    )
