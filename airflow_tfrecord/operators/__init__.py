"""An operator for each stage of a build. ``BuildDatasetGroup`` wires them for every split."""

from airflow_tfrecord.operators.clean import CleanDatasetOperator
from airflow_tfrecord.operators.dataset import AnalyzeOperator, PrepareDatasetOperator, PublishDatasetOperator
from airflow_tfrecord.operators.erase import EraseRowsOperator
from airflow_tfrecord.operators.export import ExportTFRecordOperator
from airflow_tfrecord.operators.promote import PromoteDatasetOperator
from airflow_tfrecord.operators.split import (
    EncodeSplitOperator,
    FinalizeSplitOperator,
    ShardPlanOperator,
    WriteShardsOperator,
)

__all__ = [
    "AnalyzeOperator",
    "CleanDatasetOperator",
    "EncodeSplitOperator",
    "EraseRowsOperator",
    "ExportTFRecordOperator",
    "FinalizeSplitOperator",
    "PrepareDatasetOperator",
    "PromoteDatasetOperator",
    "PublishDatasetOperator",
    "ShardPlanOperator",
    "WriteShardsOperator",
]
