"""
What a source's ``steps`` can be. They run in order.

Naming a step imports nothing heavy, so it is safe at the top of a DAG file.
"""

from airflow_tfrecord.steps.balance import Balance
from airflow_tfrecord.steps.chat import Chat
from airflow_tfrecord.steps.decontaminate import Decontaminate
from airflow_tfrecord.steps.deduplicate import Deduplicate
from airflow_tfrecord.steps.map import Map
from airflow_tfrecord.steps.pack import Pack
from airflow_tfrecord.steps.resize import Resize
from airflow_tfrecord.steps.sample import Sample
from airflow_tfrecord.steps.select import Select
from airflow_tfrecord.steps.tokenize import Tokenize
from airflow_tfrecord.steps.where import Where

__all__ = [
    "Balance",
    "Chat",
    "Decontaminate",
    "Deduplicate",
    "Map",
    "Pack",
    "Resize",
    "Sample",
    "Select",
    "Tokenize",
    "Where",
]
