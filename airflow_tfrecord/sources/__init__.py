"""
Where examples come from.

Naming a source reads nothing and imports nothing heavy, so it is safe at the top of a DAG file.
"""

from airflow_tfrecord.sources.beam import Beam
from airflow_tfrecord.sources.coco import COCO
from airflow_tfrecord.sources.concat import Concat
from airflow_tfrecord.sources.containers.arrow import Arrow
from airflow_tfrecord.sources.containers.avro import Avro
from airflow_tfrecord.sources.containers.orc import ORC
from airflow_tfrecord.sources.csv import CSV
from airflow_tfrecord.sources.custom import CustomSource
from airflow_tfrecord.sources.files.window import Window
from airflow_tfrecord.sources.functions import Generator, TFDataset
from airflow_tfrecord.sources.image_folder import ImageFolder
from airflow_tfrecord.sources.json import JSONLines
from airflow_tfrecord.sources.lakehouse import Delta, Iceberg
from airflow_tfrecord.sources.parquet import Parquet
from airflow_tfrecord.sources.query import Query
from airflow_tfrecord.sources.sql import SQL
from airflow_tfrecord.sources.text import Text
from airflow_tfrecord.sources.tfds.builder import Builder
from airflow_tfrecord.sources.tfds.dataset import Dataset
from airflow_tfrecord.sources.tfrecord import TFRecord
from airflow_tfrecord.sources.webdataset import WebDataset
from airflow_tfrecord.sources.whole_files import Files

__all__ = [
    "COCO",
    "CSV",
    "ORC",
    "SQL",
    "Arrow",
    "Avro",
    "Beam",
    "Builder",
    "Concat",
    "CustomSource",
    "Dataset",
    "Delta",
    "Files",
    "Generator",
    "Iceberg",
    "ImageFolder",
    "JSONLines",
    "Parquet",
    "Query",
    "TFDataset",
    "TFRecord",
    "Text",
    "WebDataset",
    "Window",
]
