"""
What a spec's ``split_by`` can be: rules that divide one source among the splits.

Naming a rule imports nothing heavy, so it is safe at the top of a DAG file.
"""

from airflow_tfrecord.splitting.rules import ByColumn, ByGroup, ByTime, Stratified

__all__ = ["ByColumn", "ByGroup", "ByTime", "Stratified"]
