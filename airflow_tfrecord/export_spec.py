"""An alias, for installations and programs that know ``ExportSpec`` by its first path."""

from airflow_tfrecord.spec.export import ExportSpec

__all__ = ["ExportSpec"]
