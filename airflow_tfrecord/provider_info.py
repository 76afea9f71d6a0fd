"""An alias, for installations and programs that know ``get_provider_info`` by its first path."""

from airflow_tfrecord.provider.info import get_provider_info

__all__ = ["get_provider_info"]
