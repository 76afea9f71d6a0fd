"""An alias, for installations and programs that know ``TFRecordPlugin`` by its first path."""

from airflow_tfrecord.provider.plugin import TFRecordPlugin

__all__ = ["TFRecordPlugin"]
